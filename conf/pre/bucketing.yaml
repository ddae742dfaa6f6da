# @package pre.bucketing
_target_: byzlab.aggregators.bucketing.Bucketing
s: 2
