#!/bin/sh
# Downloads MNIST (LeCun, Cortes and Burges) to data/mnist. A file gets its name only once its sum
# is right. MNIST_URL names another mirror, and MNIST_DIR another folder.
set -eu

name=mnist title=MNIST
mirror=${MNIST_URL:-https://ossci-datasets.s3.amazonaws.com/mnist}
folder=${MNIST_DIR:-data/mnist}
# The unpacked bytes, because mirrors do not all compress alike.
contents() { gzip -dc "$1"; }
. "$(dirname "$0")/download.sh"

download_all <<SUMS
0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7 t10k-images-idx3-ubyte.gz
ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2 t10k-labels-idx1-ubyte.gz
ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db train-images-idx3-ubyte.gz
65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5 train-labels-idx1-ubyte.gz
SUMS
