// Hands the plain loops of a student's ops.h to lessons/labs/grader/exercises.cpp.
#include "ops.h"

using namespace tensorf;
using namespace tensorf::detail;

extern "C" {

void matmulOfStudent(Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
    plain::matmul(a, b, c, options);
}

void epilogueOfStudent(Matrix x, Vector bias, Matrix y, Activation activation) {
    plain::biasAndActivate(x, bias, y, activation);
}

void softmaxOfStudent(Matrix x, Matrix y) { plain::softmax(x, y); }
}
