// A program outside the project, which tests/install.sh builds against an installation.
#ifdef LINKED
#include <tensorf/engine.h>
#else
#include "tensorf.h"
#endif

int main() {
    tensorf::Mlp net = tensorf::loadMlp("models/digits.safetensors");
    tensorf::Tensorf<2> x(64, net.inputs()), y(64, net.outputs());
    x(0, 406) = 1.0f;
    tensorf::Tensorf<1> first = x.slice(0);
    if (x.copyToDevice()) net.copyToDevice();
    net.forward(x, y);
    y.copyToCpu();
    y.show();
    return first.size() == net.inputs() ? 0 : 1;
}
