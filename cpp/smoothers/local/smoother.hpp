#pragma once

#include <memory>
#include <optional>

#include "kernel_sums/kernel.hpp"
#include "smoothers/local/point_set.hpp"

namespace modelrobust {

struct LocalSmootherOptions {
  Kernel kernel = Kernel::kGaussian;
  int degree = 1;
  Vector bandwidth;           // one for each variable; all 1 with a span
  Index neighbour_count = 0;  // with a span, the neighbour whose distance is the bandwidth
  double tolerance = 0;  // the error allowed in L z, relative to z's weighted standard deviation
  bool leave_one_out = false;  // fit each row without itself; NaN for a row that has no neighbours
  bool is_reused = false;      // it will be applied several times, so weights are cached
  bool force_double = false;   // direct sums must not depend on which targets are summed together
  double check_factor = 1;     // a grid's cell fails if its error may be this many tolerances

  // For a bandwidth search, which needs only sums over the rows and no one row's accuracy. The
  // values are fixed, so that smooth_tol changes no choice.
  void relax_for_search() {
    tolerance = 1e-3;
    check_factor = 100;
  }
};

// The squared distance from a source, in bandwidths, up to which a target is supported.
inline double get_support_radius2(const LocalSmootherOptions& options) {
  if (options.neighbour_count > 0) return kInfinity;
  return (options.kernel == Kernel::kGaussian ? 4 : 1) * kSupport2;
}

// One pass L of local polynomial regression, from weighted sources to targets.
class LocalSmoother {
 public:
  LocalSmoother() = default;
  LocalSmoother(const LocalSmoother&) = delete;
  LocalSmoother& operator=(const LocalSmoother&) = delete;
  virtual ~LocalSmoother() = default;

  // Some weights must be positive. They must not change until the next call.
  void set_weights(const VectorView& weights);
  // out = L z. The first call after set_weights also solves the local systems.
  void apply(const VectorView& z, VectorRef out);
  // The same for each column, which direct sums can do in less time.
  virtual void apply_to_columns(const MatrixView& z, MatrixRef out);
  // At each target, the entry of L for a source of weight 1 that lay there: L_ii = v_i times it.
  const Vector& get_unit_leverages();
  // At each target, sum_j L_j^2 variances_j.
  Vector compute_squared_norms(const VectorView& variances);
  // The last L z as a PackedGrid, usable where it meets the tolerance and is supported. Empty if
  // the engine has no lattice.
  virtual Vector pack_grid() const { return {}; }
  // Whether its results depend, within the tolerance, on earlier inputs.
  virtual bool is_adaptive() const { return false; }

  virtual Index target_count() const = 0;

 protected:
  // The weighted mean and standard deviation of z. The engines work on z - mean.
  struct Scaling {
    double mean;
    double deviation;
    double unit() const { return deviation > 0 ? deviation : 1; }
  };

  virtual void compute(const VectorView& z, Scaling scaling, bool new_weights, VectorRef out) = 0;
  virtual const Vector& get_solved_leverages() = 0;
  virtual void sum_squared_weights(const VectorView& variances, VectorRef out) = 0;

  Scaling compute_scaling(const VectorView& z) const;
  void ensure_solved();
  const VectorView& weights() const { return *weights_; }
  double max_weight() const { return max_weight_; }

 private:
  std::optional<VectorView> weights_;
  double max_weight_ = 1;
  bool is_solved_ = false;
};

// The cheapest engine that meets the tolerance. The point sets must outlive it.
std::unique_ptr<LocalSmoother> make_local_smoother(const PointSet& sources, const PointSet& targets,
                                                   const LocalSmootherOptions& options);

inline std::unique_ptr<LocalSmoother> make_local_smoother(const PointSet& rows,
                                                          const LocalSmootherOptions& options) {
  return make_local_smoother(rows, rows, options);
}

// The input z = sum_{j < passes} (I - L)^j e, for which L z = (I - (I - L)^passes) e.
// The smoother's targets must be its sources.
Vector compute_multipass_input(LocalSmoother& smoother, const VectorView& e, int passes);
// The same for each column.
Matrix compute_multipass_inputs(LocalSmoother& smoother, const MatrixView& e, int passes);

}  // namespace modelrobust
