// CSV as people save it, and the array file that is read through it.
#include "io/csv.h"

#include "io/array.h"
#include "tests/support.h"

using namespace tensorf::detail;

namespace {

using Rows = std::vector<std::vector<double>>;
using Names = std::vector<std::string>;

std::pair<Names, Rows> tableIn(const std::string& content) {
    const TempFolder folder;
    CsvReader reader(folder.write("table.csv", content));
    Rows rows;
    while (reader.next()) {
        rows.emplace_back(reader.columns());
        for (Index i = 0; i < reader.columns(); ++i) rows.back()[i] = reader.number(i);
    }
    return {reader.header(), rows};
}

std::vector<Input> arrayIn(const std::string& content) {
    const TempFolder folder;
    return readArray(folder.write("array.csv", content));
}

std::string asUtf16(std::u16string_view text, bool bigEndian) {
    std::string bytes;
    for (const char16_t unit : text)
        bytes += {char(bigEndian ? unit >> 8 : unit), char(bigEndian ? unit : unit >> 8)};
    return bytes;
}

}  // namespace

TEST_CASE("a table reads the same however it was saved") {
    for (const std::string& content : Names{
             "a,b,c\n1,-2.5,3\n4,5,6.25\n",
             "\ufeffa,b,c\r\n1,-2.5,3\r\n4,5,6.25",
             "a,b,c\r1,-2.5,3\r4,5,6.25\r",
             asUtf16(u"\ufeffa\tb\tc\r\n1\t\u22122.5\t3\r\n4\t5\t6.25\u00a0\r\n", false),
             asUtf16(u"\ufeffa,b,c\n1,-2.5,3\n4,5,6.25\n", true),
             "Gr\xf6\xdf\xe9 in \xb5m\na,b,c\n1,-2.5,3\n4,5,6.25\n",
             "sep=;\na;b;c\n1;-2,500;3\n4;5;6,250\n",
             "a\tb\tc\n1\t-2,500\t3\n4\t5\t6,25\n",
             "a   b    c\n 1  -2.5  3 \n 4   5    6.25\n",
             "a, b, c\n+1, -25e-1, 3.0\n4, 5, 6.25\n",
             "\"a\",\"b\",\"c\"\n\"1\",\"-2,5\",\"3\"\n\"4\",\"5\",\"6,25\"\n",
             "The 12\" dish,,\nMeasured,2024,\n\na,b,c\n1,-2.5,3\n,,\n\n4,5,6.25\n,,\n",
             "\"A title, on\ntwo lines\"\na,b,c,\n1,-2.5,3,\n4,5,6.25,\n",
             "# x, y, z\na,b,c\n# m, m, m\n1,-2.5,3\n# 7,8,9\n4,5,6.25\n",
             "# a b c\n1 -2.5 3\n4 5 6.25\n",
         }) {
        CAPTURE(content);
        const auto [header, rows] = tableIn(content);
        CHECK(header == Names{"a", "b", "c"});
        CHECK(rows == Rows{{1, -2.5, 3}, {4, 5, 6.25}});
    }
}

TEST_CASE("a character of UTF-16 may be split between two pieces of a file") {
    // Four bytes each, behind the mark's two: one of them lies across every multiple of 4.
    std::u16string name;
    std::string expected;
    for (int i = 0; i < 40'000; ++i) name += u"\U00020000", expected += "\U00020000";
    const auto [header, rows] = tableIn(asUtf16(u"\ufeff" + name + u",b\n1,2\n", false));
    CHECK(header == Names{expected, "b"});
    CHECK(rows == Rows{{1, 2}});
}

TEST_CASE("a table may have no header, one column, and more rows than are read ahead") {
    std::string content;
    Rows expected;
    for (int i = 0; i < 1000; ++i)
        content += std::to_string(i) + "\n", expected.push_back({1. * i});
    const auto [header, rows] = tableIn(content);
    CHECK(header.empty());
    CHECK(rows == expected);
    CHECK_FAILS(tableIn(content + "1\t2\n"), "line 1001");
}

TEST_CASE("a damaged row gets its file and its line, and is never left out") {
    CHECK_FAILS(tableIn("a,b,c\r\n\r\n1,2,3\r\n4,,6\r\n"),
                "table.csv, line 4, column b: the cell is empty");
    CHECK_FAILS(tableIn("a,b,c\n1,2,3\n4,5\n"), "line 3: 2 values, but the header has 3");
    CHECK_FAILS(tableIn("1,2,3\n4,5,6,7\n"), "line 2: 4 values, but other rows have 3");
    CHECK_FAILS(tableIn("a,b,c\n1,,\n4,5,6\n7,8,9\n"), "line 2, column b");
    CHECK_FAILS(tableIn("1,,\n4,5,6\n7,8,9\n"), "line 1, column 2");
    CHECK_FAILS(tableIn("a,b,c\n1,2,3\n#N/A,5,6\n"), "line 3, column a: '#N/A' is not a plain");
    CHECK_FAILS(tableIn("a,b,c\n1,2,3\n4,\"5,6\n7,8,9\n"), "line 3: a quote is never closed");
}

TEST_CASE("a message shows no control character of a cell or of its column's name") {
    const std::string error = errorOf([] { tableIn("a\033b,c\n1,2\n\033[2J,3\n"); });
    CHECK_CONTAINS(error, "[2J' is not a plain number");
    CHECK(!contains(error, "\033"));
}

TEST_CASE("a number that could be read in two ways is refused") {
    CHECK_FAILS(tableIn("a\tb\n1\t1,234\n"), "line 2, column b: '1,234' is ambiguous");
    CHECK_FAILS(tableIn("a;b\n1,5;1.234\n"), "'1.234' is ambiguous");
    CHECK_FAILS(tableIn("a,b\n1.5,\"1,234\"\n"), "'1,234' is ambiguous");
    CHECK_FAILS(tableIn("a;b\n1;2\n1,5;1.234,5\n"), "'1.234,5' is not a plain number");
}

TEST_CASE("an array's row that starts with # is not lost, and a remark is") {
    const std::string table = "name,east_m,north_m,up_m,delay_ns\nA1,1,2,3,4\n";
    CHECK(arrayIn(table + "# A2,5,6,7,8\n#moved in May\n").size() == 1);
    CHECK_FAILS(arrayIn(table + "#2,5,6,7,8\n"), "line 3: '#2,5,6,7,8' may be a comment or a row");
}

TEST_CASE("a file that holds no table says what it is") {
    CHECK_FAILS(tableIn(""), "the file is empty");
    CHECK_FAILS(tableIn("a,b,c\n"), "found no rows of numbers");
    CHECK_FAILS(tableIn({"PK\3\4\0\0", 6}), "not a text file");
    CHECK_FAILS(tableIn("\xff\xfe\x31"), "cut short");
    CHECK_FAILS(tableIn(asUtf16(u"a,b\n1,2\n", false)), "UTF-16 without a byte-order mark");
    CHECK_FAILS(tableIn(asUtf16(u"\ufeffa\xdc00,b\n1,2\n", true)),
                "table.csv: the file starts as UTF-16BE, but holds bytes");
    CHECK_FAILS(CsvReader("/"), "this is a folder");
    CHECK_FAILS(CsvReader("absent.csv"), "absent.csv: cannot open the file");
}

TEST_CASE("an array's columns are found by name, and its rows are put in the inputs' order") {
    const std::vector<Input> inputs = arrayIn(
        ",Good,note,Delay (ns),up_m,north_m,east_m,Polarization,input\n"
        "0,FALSE,\"cut, \"\"twice\"\"\",250,3,2,1,Y,2\n"
        "1,1,,500,6,5,4,X,1\n");
    REQUIRE(inputs.size() == 2);
    CHECK(std::tuple(inputs[0].east, inputs[0].north, inputs[0].up) == std::tuple(4, 5, 6));
    CHECK(inputs[1].delay * 1e9 == doctest::Approx(250));
    CHECK(inputs[0].polarisation != inputs[1].polarisation);
    CHECK(inputs[0].good);
    CHECK(!inputs[1].good);
}

TEST_CASE("an array file that cannot be trusted says why") {
    const std::string names = "east_m,north_m,up_m,delay_ns";
    CHECK(arrayIn(names + "\n1,2,3,4\n").front().good);
    CHECK_FAILS(arrayIn("1,2,3,4\n"), "found no header");
    CHECK_FAILS(arrayIn("east_m,north_m,up_m,delay_us\n1,2,3,4\n"),
                "line 1: no column is named delay_ns");
    CHECK_FAILS(arrayIn(names + ",East (m)\n1,2,3,4,5\n"), "two columns are named east_m");
    CHECK_FAILS(arrayIn(names + "\n1,nan,3,4\n"), "line 2, column north_m: 'nan' is not finite");
    CHECK_FAILS(arrayIn(names + ",good\n1,2,3,4,2\n"), "'2' is not 1 or 0");
    CHECK_FAILS(arrayIn(names + ",input\n1,2,3,4,0\n1,2,3,4,0\n"), "line 3, column input: 0 comes");
    CHECK_FAILS(arrayIn(names + ",input\n1,2,3,4,0\n1,2,3,4,2\n"), "has 2 where 1 is due");
}
