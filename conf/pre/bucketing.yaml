# @package pre.bucketing
_target_: byzlab.aggregators.pre.bucketing.Bucketing
s: 2
