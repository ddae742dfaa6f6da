# @package pre.clip
_target_: byzlab.aggregators.clipping.Clip
bound: 2.0
