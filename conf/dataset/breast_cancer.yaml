# The 30 measurements of 569 tumours that come with scikit-learn.
_target_: byzlab.data.breast_cancer.breast_cancer
