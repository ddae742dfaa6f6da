# @package pre.arc
_target_: byzlab.aggregators.clipping.AdaptiveRobustClipping
