_target_: byzlab.data.image_folder.image_folder
path: ??? # with train/<class>/ and test/<class>/, or with <class>/
size: null # the side to scale and crop each image to; null: they all have one size
channels: 3 # 1: grey
per_class: null # the most images to read from each class's folder
mean: null # of pixels from 0 to 1, by channel; null: that of the training images
std: null
augment: false # crop training batches at random after padding by 4, and flip them
test_share: null # held out if there is no test folder; null: 0.2
