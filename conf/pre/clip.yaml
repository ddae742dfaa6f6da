# @package pre.clip
_target_: byzlab.aggregators.pre.clip.Clip
bound: 2.0
