#include "io/npy.h"

#include <filesystem>
#include <numeric>

#include "ops.h"
#include "tests/support.h"

namespace {

std::string fixture(const std::string& name) {
    return sourcePath("tests/fixtures/npy/" + name + ".npy");
}

template <class T, int N>
std::vector<T> valuesOf(const Tensor<T, N>& tensor) {
    return {tensor.data(), tensor.data() + tensor.size()};
}

std::string withHeader(const std::string& dictionary, const std::string& data = "") {
    return std::string("\x93NUMPY\1\0", 8) + char(dictionary.size()) + '\0' + dictionary + data;
}

}  // namespace

TEST_CASE_TEMPLATE("NumPy's files of every type, order and version give the same numbers", T, float,
                   F16, std::int8_t, std::complex<double>) {
    std::vector<T> expected;
    expected.reserve(24);
    for (int i = 0; i < 24; ++i) expected.push_back(T(i));
    for (const char* name :
         {"i1",     "i2",     "i4",     "i8",     "u1",       "u2",       "u4",
          "u8",     "f2",     "f4",     "f8",     "c8",       "c16",      "big_i2",
          "big_u8", "big_f2", "big_f4", "big_f8", "version2", "version3", "fortran"}) {
        CAPTURE(std::string(name));
        const Tensor<T, 3> tensor = loadNpy<T, 3>(fixture(name));
        CHECK(tensor.shape() == std::array<Index, 3>{2, 3, 4});
        CHECK(valuesOf(tensor) == expected);
    }
}

TEST_CASE("booleans, complex numbers, extremes, scalars and empty arrays keep their values") {
    CHECK(valuesOf(loadNpy<float, 1>(fixture("bool"))) == std::vector<float>{1, 0, 1});
    CHECK(valuesOf(loadNpy<Cf32, 1>(fixture("big_complex"))) ==
          std::vector<Cf32>{{1, 2}, {0, -3.5}});
    CHECK(valuesOf(loadNpy<Index, 1>(fixture("extremes"))) ==
          std::vector<Index>{INT64_MIN, INT64_MAX, (Index{1} << 53) + 1});
    CHECK(loadNpy<double, 1>(fixture("extremes"))[0] == -0x1p63);
    CHECK(std::isnan(loadNpy<double, 1>(fixture("awkward"))[1]));
    CHECK(loadNpy<int, 2>(fixture("scalar"))(0, 0) == 7);
    CHECK(loadNpy<double, 2>(fixture("empty")).shape() == std::array<Index, 2>{0, 3});
}

TEST_CASE("integers beyond a double's 53 bits are converted exactly, or rounded once") {
    const TempFolder folder;
    const std::string path = folder.path("x.npy");
    const std::uint64_t large = (std::uint64_t{1} << 62) + (std::uint64_t{1} << 38) + 1;
    saveNpy(path, Tensor<std::uint64_t, 1>::wrap(&large, {1}));
    CHECK(loadNpy<Index, 1>(path)[0] == Index(large));
    CHECK(loadNpy<float, 1>(path)[0] == 0x1p62f + 0x1p39f);  // it is just above halfway
    const double justOutside = 0x1p63;
    saveNpy(path, Tensor<double, 1>::wrap(&justOutside, {1}));
    CHECK(loadNpy<std::uint64_t, 1>(path)[0] == std::uint64_t{1} << 63);
    CHECK_FAILS((loadNpy<Index, 1>(path)), "int64 cannot hold");
}

TEST_CASE("a value that the tensor's type cannot hold is an error, never another value") {
    CHECK_FAILS((loadNpy<int, 1>(fixture("awkward"))),
                "awkward.npy: element 0 is 2.5, which int32 cannot hold");
    CHECK_FAILS((loadNpy<float, 1>(fixture("awkward"))), "element 3 is 1e+300, which float32");
    CHECK_FAILS((loadNpy<std::uint64_t, 1>(fixture("extremes"))), "element 0");
    CHECK_FAILS((loadNpy<F16, 1>(fixture("extremes"))), "float16 cannot hold");
    CHECK_FAILS((loadNpy<bool, 3>(fixture("u1"))), "element 2 is 2");
    CHECK_FAILS((loadNpy<float, 1>(fixture("big_complex"))), "element 0 is complex");
}

TEST_CASE("a file that is not an array of numbers, or is cut, is refused with the cause") {
    const TempFolder folder;
    const auto load = [&](const std::string& content) {
        return loadNpy<float, 3>(folder.write("x.npy", content));
    };
    CHECK_FAILS(load(textOf(fixture("strings"))), "x.npy: it holds strings");
    CHECK_FAILS(load(textOf(fixture("records"))), "records with named fields");
    CHECK_FAILS(load(textOf(fixture("objects"))), "pickled Python objects");
    CHECK_FAILS(load(textOf(fixture("bool"))), "its shape is (3), but the tensor has 3 axes");
    CHECK_FAILS(load("PK\3\4"), ".npz");
    CHECK_FAILS(load("1,2,3\n"), "not a .npy file");
    const std::string start = "{'descr': '<f4', 'fortran_order': False, 'shape': ";
    CHECK_FAILS(load(withHeader(start + "(99999, 99999, 99999)}")), "cut short");
    CHECK_FAILS(load(withHeader(start + "(4294967296, 4294967296, 1)}")), "too large");
    CHECK_FAILS(load(withHeader(start + "(-1, 1, 1)}")), "expected a shape");
    CHECK_FAILS(load(withHeader("{'descr': '<f4', 'shape': ()}", "1234")), "fortran_order");

    std::string whole = textOf(fixture("version2"));
    CHECK_FAILS(load(whole + whole), "more follows the array");
    for (std::size_t size = 0; size < whole.size(); ++size)
        CHECK_FAILS(load(whole.substr(0, size)), "x.npy: ");
    whole[6] = 4;
    CHECK_FAILS(load(whole), "version 4");
}

TEST_CASE("headers as other programs write them are read") {
    const TempFolder folder;
    const std::string file =
        withHeader("{\"shape\":(2L,),\"fortran_order\":False,\"descr\":\"u1\"}\n", "\5\6");
    CHECK(valuesOf(loadNpy<int, 1>(folder.write("x", file))) == std::vector{5, 6});
}

TEST_ON_BOTH_SIDES("a saved view is, byte for byte, the file that NumPy writes") {
    const TempFolder folder;
    const auto check = [&]<class T>(const char* name, T) {
        const Tensor<T, 3> values(2, 3, 4), view = Tensor<T, 3>({4, 3, 2}, place).transpose(0, 2);
        for (int i = 0; i < 24; ++i) values.data()[i] = T(float(i));
        view.copyFrom(values);
        saveNpy(folder.path("out.npy"), view);
        CHECK(textOf(folder.path("out.npy")) == textOf(fixture(name)));
    };
    check("f4", float{}), check("f2", F16{}), check("f4", Bf16{}), check("i1", std::int8_t{});
    check("u8", std::uint64_t{}), check("c16", std::complex<double>{});
    saveNpy(folder.path("out.npy"), loadNpy<bool, 1>(fixture("bool")));
    CHECK(textOf(folder.path("out.npy")) == textOf(fixture("bool")));
}
