# UCI's Adult census as 123 binary features, in LIBSVM's edition.
_target_: byzlab.data.libsvm.published_libsvm_dataset
url: https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/binary/a9a
sha256: f5d5ffd8d865ff41328e7ee043e4b020816914ff6843ff15b98905ddbedce906
test_share: null # null: 0.2
