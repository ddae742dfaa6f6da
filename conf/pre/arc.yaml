# @package pre.arc
_target_: aggregators.clipping.AdaptiveRobustClipping
