# @package pre.bucketing
_target_: aggregators.bucketing.Bucketing
s: 2
