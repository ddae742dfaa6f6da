# @package pre.arc
_target_: byzlab.aggregators.pre.arc.AdaptiveRobustClipping
