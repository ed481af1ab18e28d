"""Great Expectations: our own expectations, and the suites that are derived from a fit.

Importing this package registers the two expectations below, for use in any GX project.
"""

from ducknorm.expectations.custom import (
    ExpectColumnValuesToBeNormal,
    ExpectColumnValuesToFollowDistribution,
)

__all__ = ["ExpectColumnValuesToBeNormal", "ExpectColumnValuesToFollowDistribution"]
