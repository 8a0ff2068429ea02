// Which of the CPU's kernels takes which entry.
#include "fast/cpu.h"

#include "fast/row_layers.h"

namespace tensorf::inline linked::detail {

bool addCpuKernels() {
    Table& cpu = table(false);
    cpu.tuned.network = prepareFusedOnCpu;
    cpu.tuned.correlate = correlateUnlessTiny;
    cpu.tuned.beamform = beamformUnlessTiny;
    cpu.vendor.matmul = blasMatmul;  // this may run before ops.h has entered it
    cpu.plain.rowLayer = rowLayerOnCpu;
    return true;
}

}  // namespace tensorf::inline linked::detail
