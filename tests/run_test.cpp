// tensorf run, and eval on tables, as a user runs them.
#include <cmath>
#include <csignal>

#include "io/npy.h"
#include "tests/files.h"

namespace {

/// A folder with ModelFile's network, y = relu(x0 - x1, 2·x1 + 1), whose pixels are halved.
struct Desk : TempFolder {
    Desk() {
        write("model", ModelFile().bytes());
        write("in.csv", "5,3\n0.1,-1\n");
    }

    Outcome call(const std::string& script) const {
        return shell("cd " + path("") + " && PATH=" + shellWord(fromMake("TENSORF_BUILD")) +
                     ":$PATH && { " + script + "; }");
    }

    void checkFails(const std::string& script, const std::string& words) const {
        const Outcome outcome = call(script);
        CHECK(outcome.status == 1);
        CHECK_CONTAINS(outcome.err, words);
    }
};

constexpr const char* kAnswers = "2,7\n1.1,0\n";

}  // namespace

TEST_ON_BOTH_SIDES("run gives the outputs worked by hand, over several batches, as CSV and .npy") {
    const Desk desk;
    const int rows = 4100;
    std::string table, expected;
    for (int i = 0; i < rows; ++i)
        table += std::to_string(i + 2) + ",2\n", expected += std::to_string(i) + ",5\n";
    desk.write("long.csv", table);
    const std::string run = std::string("tensorf run model long.csv --device ") +
                            (place == Place::Cpu ? "cpu" : "cuda");
    const Outcome outcome = desk.call(run + " && " + run + " -o out.npy");
    CHECK(outcome.status == 0);
    CHECK((outcome.out == expected));
    const Tensorf<2> y = loadNpy<float, 2>(desk.path("out.npy"));
    REQUIRE(y.shape() == std::array<Index, 2>{rows, 2});
    CHECK(y(rows - 1, 0) == rows - 1);
}

TEST_CASE("in f16, run gives the answer or reports an overflow, and never a wrong one [GPU]") {
    if (!needGpu()) return;
    const Desk desk;
    const std::string run = "tensorf run model - --device cuda --precision ";
    CHECK(desk.call("echo 5,3 | " + run + "f16").out == "2,7\n");
    desk.checkFails("echo 70000,3 | " + run + "f16", "the input 70000 in row 0");
    desk.checkFails("printf '5,3\\n5,40000\\n' | " + run + "f16", "overflow for row 1");
    desk.checkFails("echo 5,40000 | " + run + "f16 --kernel layers", "f16 ends at 65,504");
    CHECK(desk.call("echo 5,40000 | " + run + "tf32").out == "0,80001\n");
}

TEST_CASE("run tells any format from a pipe by its content, and its floats read back") {
    const Desk desk;
    const Tensorf<2> x(2, 2);
    x(0, 0) = 5, x(0, 1) = 3, x(1, 0) = 0.1f, x(1, 1) = -1;
    saveNpy(desk.path("in.npy"), x);
    for (const char* script : {"tensorf run model - <in.csv", "gzip <in.csv | tensorf run model -",
                               "cat in.npy | tensorf run model /dev/stdin",
                               "tensorf run model in.npy -o out.csv && cat out.csv"})
        CHECK(desk.call(script).out == kAnswers);
    CHECK(desk.call("echo 1.17549449e-38,0 | tensorf run model -").out == "1.1754945e-38,1\n");
}

TEST_CASE("run scales IDX's bytes as pixels, and asks about other rows that look like them") {
    const Desk desk;
    desk.write("images", idxFile({1, 2}, "\x0a\x06"));
    const Outcome idx = desk.call("tensorf run model images");
    CHECK(idx.out == "2,7\n");
    CHECK_CONTAINS(idx.err, "scaled as the model says: --pixels 0.5,0");
    desk.checkFails("echo 200,6 | tensorf run model -", "from 0 to 255, give --pixels 0.5,0;");
    CHECK(desk.call("echo 200,6 | tensorf run model - --pixels 1").out == "194,13\n");
    CHECK(desk.call("echo 16,8 | tensorf run model - --pixels 1/4,1").out == "2,7\n");
}

TEST_CASE("run answers each row of a slow pipe before the next is sent") {
    const Desk desk;
    const Outcome outcome = desk.call(
        "mkfifo answers && { exec 4<answers; printf 'a,b\\r\\n5,3\\r\\n'; read first <&4; echo "
        "9,1; "
        "read second <&4; echo $first $second >got; } | timeout 20 tensorf run model - >answers");
    CHECK(outcome.status == 0);
    CHECK(textOf(desk.path("got")) == "2,7 8,3\n");
}

TEST_CASE("a run that fails or is stopped half way leaves the earlier output, and nothing else") {
    const Desk desk;
    const auto afterRows = [](const std::string& last, const std::string& reader) {
        return "{ yes 5,3 | head -n 99000; " + last + "; } | " + reader;
    };
    std::signal(SIGINT, SIG_DFL);  // a shell's background job inherits that it is ignored
    for (const std::string name : {"out.csv", "out.npy"}) {
        desk.write(name, "earlier");
        const std::string before = desk.call("ls -A").out, run = "tensorf run model - -o " + name;
        desk.checkFails(afterRows("echo 5,", run), "line 99001, column 2: the cell is empty");
        desk.checkFails(afterRows("echo 0,3e38", run), "overflow for row 99000");
        // With less than 1 kB, clang's OpenMP could not write a file that it needs to start.
        desk.checkFails("ulimit -f 4; " + afterRows("true", run), "File too large");
        // So many rows do not fit into a pipe, so the temporary file has some when the signal
        // comes.
        const std::string known = "sh -c 'echo $$ >pid; exec " + run + "'";
        for (const char* stop : {"kill -INT $(cat pid); rm pid", "kill $(cat pid); rm pid"})
            CHECK(desk.call(afterRows(stop, known)).status > 128);
        CHECK(textOf(desk.path(name)) == "earlier");
        CHECK(desk.call("ls -A").out == before);
    }
    desk.checkFails("tensorf run model in.csv -o /dev/full", "No space left");
    desk.checkFails("tensorf run model in.csv >/dev/full", "cannot write the results");
    CHECK(desk.call("trap '' PIPE; yes 5,3 | tensorf run model - | head -n 1").out == "2,7\n");
}

TEST_CASE(
    "run's output may not be its input, its model or a recording, or promise another format") {
    const Desk desk;
    for (const char* call :
         {"in.csv -o ./in.csv", "in.csv -o model", "- -o in.csv <in.csv", "in.csv >>in.csv"})
        desk.checkFails(std::string("tensorf run model ") + call, "this is an input");
    CHECK(textOf(desk.path("in.csv")) == "5,3\n0.1,-1\n");
    saveNpy(desk.path("samples.npy"), Tensor<std::int8_t, 4>(3, 1, 2, 2));
    desk.checkFails("tensorf run model in.csv -o samples.npy", "holds (3, 1, 2, 2) of int8");
    CHECK(loadNpy<std::int8_t, 4>(desk.path("samples.npy")).size() == 12);
    CHECK(desk.call("for _ in 1 2; do tensorf run model in.csv -o y.npy || exit; done").status ==
          0);
    desk.checkFails("tensorf run model in.csv -o out.json", "a .npy or a .csv file");
    desk.checkFails("tensorf run model - </dev/null", "standard input: the file is empty");
}

TEST_CASE("eval takes Kaggle's CSV, and never guesses how pixels are scaled") {
    const Desk desk;
    desk.write("train.csv", "label,pixel0,pixel1\n0,200,0\n1,0,9\n0,5,5\n");
    CHECK_CONTAINS(desk.call("tensorf eval train.csv --model model").out, "(2 of 3)");
    desk.checkFails("echo 1,0.5,0.5 | tensorf eval - --model model", "give --pixels 1");
    desk.checkFails("echo 2,5,5 | tensorf eval - --model model",
                    "line 1: the label 2 is not among");
    desk.checkFails("echo 0 | tensorf eval in.csv - --model model --pixels 1", "has ended before");

    desk.write(
        "bare",
        ModelFile().replace(R"("tensorf.pixels":"{\"scale\":0.5,\"offset\":0}",)", "").bytes());
    desk.checkFails("tensorf eval train.csv --model bare", "give --pixels SCALE[,OFFSET]");
    desk.checkFails("tensorf eval train.csv --model bare", "--pixels 1 to use the values as");
    desk.write("images", idxFile({1, 2}, "ab"));
    desk.checkFails("tensorf run bare images", "give --pixels SCALE[,OFFSET]");
    CHECK_CONTAINS(desk.call("tensorf eval train.csv --model bare --pixels 1/255").out, "(1 of 3)");
}

TEST_CASE("pixels of another range or polarity are refused, and the advice reads them rightly") {
    const Desk desk;
    const auto one = [](const std::string& paper, const std::string& ink) {  // an upright stroke
        std::string row;
        for (int i = 0; i < 784; ++i)
            row += (i / 28 >= 4 && i / 28 < 24 && i % 28 >= 13 && i % 28 < 16 ? ink : paper) + ",";
        return row + "\n";
    };
    const std::string eval = "tensorf eval x.csv y.csv",
                      run = "tensorf run " + shellWord(sourcePath("models/digits.safetensors")) +
                            " x.csv";
    const auto advised = [&](const std::string& call) {
        const Outcome refusal = desk.call(call);
        REQUIRE(refusal.status == 1);
        const std::size_t at = refusal.err.find(" --pixels");
        return desk.call(call + refusal.err.substr(at, refusal.err.find_first_of(";\n", at) - at))
            .out;
    };
    desk.write("y.csv", "1\n");
    desk.write("x.csv", one("0", "255"));
    CHECK_CONTAINS(desk.call(eval).out, "(1 of 1)");
    desk.write("x.csv", one("0", "1"));
    const Outcome plain = desk.call(run);
    REQUIRE(plain.status == 0);
    CHECK_CONTAINS(advised(eval), "(1 of 1)");

    for (const auto& [paper, ink] :
         {std::pair{"255", "0"}, {"1", "0"}, {"0", "16"}, {"-1", "1"}, {"0", "65535"}}) {
        const std::string range = std::string(paper) + " " + ink;
        CAPTURE(range);
        desk.write("x.csv", one(paper, ink));
        CHECK_CONTAINS(advised(eval), "(1 of 1)");
        CHECK(std::stod(advised(run)) == doctest::Approx(std::stod(plain.out)).epsilon(1e-3));
    }
}

TEST_CASE("eval tells a header of 0 from a label of 0 by the count of the images") {
    const Desk desk;
    desk.write("x.csv", "200,0\n0,9\n0,9\n200,0\n");  // the classes 0, 1, 1 and 0
    for (const char* labels : {"0\n1\n1\n0\n", "0\n0\n1\n1\n0\n"}) {
        desk.write("y.csv", labels);
        CHECK_CONTAINS(desk.call("tensorf eval x.csv y.csv --model model").out, "(4 of 4)");
        CHECK_CONTAINS(desk.call("tensorf eval x.csv y.csv --model model --limit 2").out,
                       "(2 of 2)");
    }
    desk.write("y.csv", "0\n0\n1\n1\n0\n1\n");
    desk.checkFails("tensorf eval x.csv y.csv --model model", "x.csv has ended before this row");
}

TEST_CASE("eval asks where the labels are if the last column may hold them") {
    const Desk desk;
    desk.write("last.csv", "0,9,1\n1,0,0\n0,8,1\n");
    const std::string eval = "tensorf eval last.csv --model model";
    desk.checkFails(eval, "give --label-column first or --label-column last");
    CHECK_CONTAINS(desk.call(eval + " --label-column last --pixels 2").out, "(3 of 3)");
    desk.checkFails("echo 200,0,0 | tensorf eval - --model model", "give --label-column last");
}

TEST_CASE("an installed command finds its model in the share folder beside it") {
    const Desk desk;
    desk.call(
        "mkdir -p bin share/tensorf/models && cp model share/tensorf/models/digits.safetensors "
        "&& cp \"$(command -v tensorf)\" bin");
    CHECK_CONTAINS(desk.call("echo 0,200,0 | bin/tensorf eval -").out, "(1 of 1)");
}

TEST_CASE(
    "a bare state dict runs with --activation, and classify takes its probabilities as they are") {
    const Desk desk;
    ModelFile file;  // 784 inputs that count for nothing, and biases of 0 and log 3
    file.header = R"({"fc.weight":{"dtype":"F32","shape":[2,784],"data_offsets":[0,6272]},)"
                  R"("fc.bias":{"dtype":"F32","shape":[2],"data_offsets":[6272,6280]}})";
    file.values.assign(1570, 0);
    desk.write("dict", file.set(1569, std::log(3.0f)).bytes());
    const std::string call = "tensorf classify --model dict " +
                             shellWord(sourcePath("models/samples/2_transparent.png"));
    for (const char* activation : {"none,", "softmax,", "log_softmax,"})
        CHECK_CONTAINS(desk.call(call + " --pixels 1 --activation " + activation).out,
                       ": 1 (75.0 %)");
    desk.write("dict", file.set(1569, std::log(9.0f)).set(1568, 1).bytes());  // 9 / (9 + 1)
    CHECK_CONTAINS(desk.call(call + " --pixels 1 --activation sigmoid,").out, ": 1 (90.0 %)");
    desk.checkFails(call + " --activation none,", "give --pixels");
}

TEST_CASE("eval matches labels with those of the model, if it has its own") {
    const Desk desk;
    desk.write(
        "own",
        ModelFile().replace(R"("tensorf.v)", R"("tensorf.labels":"[7,-1]","tensorf.v)").bytes());
    const Outcome outcome =
        desk.call("printf '7,200,0\\n-1,0,9\\n7,5,5' | tensorf eval - --model own");
    CHECK_CONTAINS(outcome.out, "(2 of 3)");
    CHECK_CONTAINS(outcome.out, "\n -1:  0  1");
}
