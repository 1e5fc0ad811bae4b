"""Check that each directory of cpp/ includes only its own headers and those of earlier layers."""

import re
import sys
from pathlib import Path

# Lowest first. The directories of one layer are independent of each other.
LAYERS = [
    ["support"],
    ["numerics"],
    ["kernel_sums", "losses", "mean_models"],
    ["smoothers"],
    ["smoothers/local", "smoothers/gp"],
    ["solvers"],
    ["inference", "mixed"],
    ["selection"],
    ["fit"],
    ["batch"],
    ["bindings"],
]
RANKS = {Path(name): rank for rank, layer in enumerate(LAYERS) for name in layer}


def find_violations(root: Path) -> list[str]:
    violations = []
    for path in sorted(root.rglob("*.[ch]pp")):
        source = path.relative_to(root)
        if source.parent not in RANKS:
            violations.append(f"{source}: its directory is not in LAYERS")
            continue
        for header in re.findall(r'^\s*#\s*include\s*"(.+)"', path.read_text("utf-8"), re.M):
            target = Path(header).parent
            if target != source.parent and RANKS.get(target, len(LAYERS)) >= RANKS[source.parent]:
                violations.append(f"{source}: {header} is not in an earlier layer")
    return violations


if __name__ == "__main__":
    sys.exit("\n".join(find_violations(Path(sys.argv[1]))) or None)
