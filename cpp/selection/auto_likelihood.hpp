#pragma once

#include <optional>

#include "selection/auto_rows.hpp"
#include "smoothers/local/smoother.hpp"

namespace modelrobust {

struct MixingPrior {
  Vector values;  // below 1
  Vector fractions;
};

// What the data say at one bandwidth, with the passes and the mixing averaged over.
struct Evidence {
  double deviance = kInfinity;  // -2 log of the likelihood over that of the model alone
  int passes = 1;
  // The rest are posterior means, given those passes.
  double mixing = 0;
  double unexplained = 1;  // the noise's fraction of the values' sum of squares
  double noise = 0;        // its variance
  double dof = 0;          // the smoother's trace beyond the model
};

// The marginal likelihood of a Gaussian model whose posterior mean is the fit. With nu the model's
// residual degrees of freedom and A = (I - L)^(passes / 2), its deviance is
//   nu log(1 - mixing + mixing |A e|^2 / |e|^2) - sum log(1 - mixing + mixing (1 - x)^passes)
// over the eigenvalues x of L on the residual space. Those are taken to follow the Beta
// distribution that has their mean and mean square, so that kernel sums suffice.
class Likelihood {
 public:
  // A span is kept as a fraction of `all_rows`. The passes ascend, and are equally likely.
  Likelihood(LocalSmootherOptions options, Index all_rows, std::vector<int> passes,
             MixingPrior prior);

  void set_rows(SearchRows rows);
  const SearchRows& rows() const { return rows_; }
  int get_max_passes() const { return passes_.back(); }

  Evidence at(const Vector& bandwidth) const;
  // For each mixing, with the fewest passes.
  Vector compute_deviances(const Vector& bandwidth) const {
    return tabulate(bandwidth).deviances.col(0);
  }

 private:
  struct Sums {
    double trace;    // sum x
    double squares;  // sum x^2
    Vector left;     // |A e|^2 for each number of passes
  };
  // A row for each mixing, a column for each number of passes.
  struct Table {
    Eigen::ArrayXXd deviances;
    Eigen::ArrayXXd unexplained;
    Vector dof;  // for each number of passes
  };

  Sums compute_kernel_sums(const Vector& bandwidth) const;
  Table tabulate(const Vector& bandwidth) const;

  LocalSmootherOptions options_;
  double span_;
  std::vector<int> passes_;
  MixingPrior prior_;
  // What one unit of trace at each node adds to the log-determinants, and to the traces.
  Matrix log_determinants_;
  Matrix traces_;

  SearchRows rows_;
  std::optional<PointSet> point_set_;
  Matrix probes_;          // the basis, folded if it is large
  double pure_error_ = 0;  // sum of squares
  double all_squares_ = 0;
  double residual_dof_ = 0;
};

}  // namespace modelrobust
