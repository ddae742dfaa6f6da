# The 8 x 8 digits that come with scikit-learn.
_target_: byzlab.data.digits.digits
