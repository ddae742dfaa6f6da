# @package pre.foundation
_target_: byzlab.aggregators.pre.foundation.Foundation
copies: null # null: n // 2
