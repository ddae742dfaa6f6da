# @package pre.nnm
_target_: byzlab.aggregators.pre.nnm.NearestNeighbourMixing
