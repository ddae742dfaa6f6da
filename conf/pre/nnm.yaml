# @package pre.nnm
_target_: byzlab.aggregators.nnm.NearestNeighbourMixing
