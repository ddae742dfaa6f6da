# Colour images of 100 classes.
_target_: byzlab.data.cifar.cifar_dataset
classes: 100
url: https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz
archive_md5: eb9058c3a382ffc7106e4002c42a8d85
mean: [0.5071, 0.4865, 0.4409]
std: [0.2673, 0.2564, 0.2762]
augment: true # a random crop after padding by 4, and a random flip
