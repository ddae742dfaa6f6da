# @package pre.nnm
_target_: aggregators.nnm.NearestNeighbourMixing
