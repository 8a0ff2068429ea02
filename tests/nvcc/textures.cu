// Textures and surfaces. The values follow from "Texture Fetching" in CUDA's programming guide.
#include "expect.cuh"

// Each holds {{1, 2, 4, 8}, {16, 32, 64, 128}}.
struct Views {
    cudaTextureObject_t nearest, blended, wrapped, mirrored, bordered, bytes, line;
    cudaSurfaceObject_t surface;
};

__global__ void reads(Views views) {
    EXPECT_IN_KERNEL(tex2D<float>(views.nearest, 2.9F, 1) == 64);
    EXPECT_IN_KERNEL(tex2D<float>(views.nearest, -3, 7) == 16);
    EXPECT_IN_KERNEL(tex2D<float>(views.blended, 1.5F, 0.5F) == 2);
    EXPECT_IN_KERNEL(tex2D<float>(views.blended, 1.75F, 0.5F) == 2.5F);
    EXPECT_IN_KERNEL(tex2D<float>(views.blended, 1, 1) == (1 + 2 + 16 + 32) / 4.0F);
    EXPECT_IN_KERNEL(tex2D<float>(views.blended, 0.501F, 0.5F) == 1);  // less than half of 1/256
    EXPECT_IN_KERNEL(tex2D<float>(views.wrapped, -0.1F, 0) == 8);
    EXPECT_IN_KERNEL(tex2D<float>(views.mirrored, 1.3F, 0) == 4);
    EXPECT_IN_KERNEL(tex2D<float>(views.bordered, 4.5F, 0) == 0);
    EXPECT_IN_KERNEL(tex2D<float2>(views.bytes, 1, 1).y == 128 / 255.0F);
    EXPECT_IN_KERNEL(tex1Dfetch<uchar2>(views.line, 2).y == 32);
    EXPECT_IN_KERNEL(tex1Dfetch<uchar2>(views.line, 4).x == 0);
    EXPECT_IN_KERNEL(surf2Dread<float>(views.surface, 40, 0, cudaBoundaryModeClamp) == 8);
}

__global__ void writes(cudaSurfaceObject_t surface, int x) {
    surf2Dwrite(-1.0F, surface, 4 * x, 1);
}

cudaTextureObject_t textureOf(const cudaResourceDesc& resource, const cudaTextureDesc& how) {
    cudaTextureObject_t texture = 0;
    cudaCreateTextureObject(&texture, &resource, &how, nullptr);
    return texture;
}

int main(int count, char**) {
    float values[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    const cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>();
    cudaResourceDesc array{}, pitched{}, line{};
    cudaMallocArray(&array.res.array.array, &floats, 4, 2, cudaArraySurfaceLoadStore);
    cudaMemcpy2DToArray(array.res.array.array, 0, 0, values, 16, 16, 2, cudaMemcpyHostToDevice);

    const unsigned char bytes[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    pitched.resType = cudaResourceTypePitch2D, line.resType = cudaResourceTypeLinear;
    auto& rows = pitched.res.pitch2D = {nullptr, cudaCreateChannelDesc<uchar2>(), 2, 2, 0};
    cudaMallocPitch(&rows.devPtr, &rows.pitchInBytes, 4, 2);
    cudaMemcpy2D(rows.devPtr, rows.pitchInBytes, bytes, 4, 4, 2, cudaMemcpyHostToDevice);
    line.res.linear = {nullptr, rows.desc, 8};
    cudaMalloc(&line.res.linear.devPtr, 8);
    cudaMemcpy(line.res.linear.devPtr, bytes, 8, cudaMemcpyHostToDevice);

    Views views{};
    cudaTextureDesc how{};
    views.nearest = textureOf(array, how), views.line = textureOf(line, how);
    how.readMode = cudaReadModeNormalizedFloat, views.bytes = textureOf(pitched, how);
    how = {}, how.filterMode = cudaFilterModeLinear, views.blended = textureOf(array, how);
    EXPECT(cudaCreateTextureObject(&views.bordered, &pitched, &how, nullptr) ==
           cudaErrorInvalidFilterSetting);
#ifdef TENSORF_EMULATED  // a GPU has it
    how = {}, how.sRGB = 1;
    EXPECT(cudaCreateTextureObject(&views.bordered, &pitched, &how, nullptr) ==
           cudaErrorNotSupported);
#endif
    cudaGetLastError();
    how = {}, how.addressMode[0] = cudaAddressModeBorder, views.bordered = textureOf(array, how);
    how = {}, how.normalizedCoords = 1, views.wrapped = textureOf(array, how);
    how.addressMode[0] = cudaAddressModeMirror, views.mirrored = textureOf(array, how);
    cudaCreateSurfaceObject(&views.surface, &array);

    reads<<<1, 1>>>(views), writes<<<1, 1>>>(views.surface, count > 1 ? 4 : 3);
    cudaMemcpy2DFromArray(values, 16, array.res.array.array, 0, 0, 16, 2, cudaMemcpyDeviceToHost);
    EXPECT(values[6] == 64 && values[7] == -1);
    return verdict();
}
