# @package pre.clip
_target_: aggregators.clipping.Clip
bound: 2.0
