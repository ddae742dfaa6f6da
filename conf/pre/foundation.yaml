# @package pre.foundation
_target_: byzlab.aggregators.foundation.Foundation
copies: null # null: n // 2
