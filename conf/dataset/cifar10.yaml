# Colour images of 10 classes.
_target_: byzlab.data.cifar.cifar_dataset
classes: 10
url: https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz
archive_md5: c58f30108f718f92721af3b95e74349a
mean: [0.4914, 0.4822, 0.4465]
std: [0.2470, 0.2435, 0.2616]
augment: true # a random crop after padding by 4, and a random flip
