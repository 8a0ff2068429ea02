// Rows for a network, from .npy, IDX and CSV.
#include "io/rows.h"

#include "tests/files.h"

using namespace tensorf::detail;

namespace {

using Values = std::vector<float>;

struct Reading {
    Values values, labels;
    std::string notes;
};

Reading readAll(const std::string& path, RowRequest request) {
    Reading reading;
    request.csv.note = [&](const std::string& note) { reading.notes += note + "\n"; };
    const std::unique_ptr<RowReader> rows = openRows(path, request);
    for (Values row(request.width); rows->next(row.data());) {
        reading.values.insert(reading.values.end(), row.begin(), row.end());
        reading.labels.push_back(float(rows->label()));
    }
    return reading;
}

Reading rowsIn(const std::string& content, const RowRequest& request) {
    const TempFolder folder;
    return readAll(folder.write("x", content), request);
}

Values valuesIn(const std::string& content, Index width) {
    return rowsIn(content, {.width = width}).values;
}

Values countTo(int end) {
    Values values;
    for (int i = 0; i < end; ++i) values.push_back(float(i));
    return values;
}

std::string gzipped(const std::string& content) {
    const TempFolder folder;
    return shell("gzip -c <" + folder.write("x", content)).out;
}

std::string npyFile(const std::string& type, const std::string& shape, const std::string& values,
                    const std::string& fortran = "False") {
    const std::string header =
        "{'descr': '" + type + "', 'fortran_order': " + fortran + ", 'shape': " + shape + "}\n";
    return std::string("\x93NUMPY\1\0", 8) + char(header.size()) + '\0' + header + values;
}

}  // namespace

TEST_CASE("NumPy's files of every real type and order give the same rows") {
    for (const char* name :
         {"i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "big_i2", "big_u8",
          "big_f2", "big_f4", "big_f8", "version2", "version3", "fortran"}) {
        CAPTURE(name);
        const std::string file =
            textOf(sourcePath("tests/fixtures/npy/" + std::string(name) + ".npy"));
        CHECK(valuesIn(file, 12) == countTo(24));
        CHECK(valuesIn(gzipped(file), 12) == countTo(24));
    }
    CHECK(valuesIn(npyFile("|u1", "(3,)", "\1\2\3"), 3) == Values{1, 2, 3});
    CHECK(rowsIn(npyFile("|b1", "(3,)", "\1\1\1"), {}).labels.size() == 3);
    CHECK(valuesIn(idxFile({1, 2}, {"\1\0\xff\xfe", 4}, 11), 2) == Values{256, -2});
    CHECK(valuesIn(idxFile({1, 1}, {"\x3f\xc0\0\0", 4}, 13), 1) == Values{1.5});
}

TEST_CASE("a file in Fortran's order may have more rows than are read at once") {
    constexpr int kRows = 130, kWidth = 1 << 12;  // of 8 bytes, so 129 rows are read at once
    std::vector<double> columns;
    for (int i = 0; i < kRows * kWidth; ++i) {
        const int row = i % kRows, column = i / kRows;
        columns.push_back(row * kWidth + column);
    }
    const std::string bytes(reinterpret_cast<const char*>(columns.data()), 8 * columns.size());
    const bool same =
        valuesIn(npyFile("<f8", "(130, 4096)", bytes, "True"), kWidth) == countTo(kRows * kWidth);
    CHECK(same);
}

TEST_CASE("an array that is not the model's rows is refused with the cause") {
    CHECK_FAILS(valuesIn(npyFile("|u1", "(2, 2)", "abcd"), 4),
                "x: its shape is (2, 2), so a row has 2");
    CHECK_FAILS(valuesIn(npyFile("|u1", "(4,)", "abcd"), 2),
                "a row has 4 values, but the model takes 2");
    CHECK_FAILS(valuesIn(npyFile("|u1", "(0, 2)", ""), 2), "holds no rows");
    CHECK_FAILS(valuesIn(npyFile("<c8", "(1, 1)", "abcdefgh"), 1), "takes real numbers");
    CHECK_FAILS(valuesIn(npyFile(">f2", "(2, 1)", "<<\x7e\1"), 1), "x, row 1, value 0: NaN");
    CHECK_FAILS(valuesIn(npyFile(">f8", "(1, 1)", "\x7f\1\1\1\1\1\1\1"), 1),
                "too large for float32");
    for (const char* fortran : {"False", "True"}) {
        const std::string file = npyFile("|u1", "(2, 2)", "abcd", fortran),
                          cut = file.substr(0, file.size() - 1);
        CHECK_FAILS(valuesIn(file + "e", 2), "holds more than the 2 rows");
        CHECK_FAILS(valuesIn(gzipped(file + "e"), 2), "holds more than the 2 rows");
        CHECK_FAILS(valuesIn(cut, 2), "it promises 2 rows, but holds 1");
        CHECK_FAILS(valuesIn(gzipped(cut), 2), "it promises 2 rows, but holds 1");
    }
    CHECK_FAILS(valuesIn(gzipped("1\n") + "more", 1), "the gzip data is damaged");
    CHECK_FAILS(valuesIn("PK\3\4", 1), "zip archive");
}

TEST_CASE("what is past a limit is refused before it is read") {
    CHECK_FAILS(valuesIn(std::string("\x93NUMPY\2\0\xff\xff\xff\x7f", 12), 1), "limit of 64 KiB");
    CHECK_FAILS(valuesIn(npyFile("<f4", "(((((1,),),),),)", ""), 1), "expected a shape");
    CHECK_FAILS(valuesIn(npyFile("<f4", "(999999999999, 1)", "abcd", "True"), 1), "cut short");
    CHECK_FAILS(valuesIn(gzipped(idxFile({1 << 30, 1}, "a")), 1), "would expand past the limit");
    CHECK_FAILS(valuesIn(std::string((32 << 20) + 1, '1'), 1), "line 1: the line is longer");
    CHECK_FAILS(valuesIn("1,2\n" + std::string((1 << 21) + 1, ','), 2), "line 2: more columns");
    CHECK_FAILS(valuesIn("1\n" + std::string(1'000'001, '\n'), 1), "more lines without a row");
    CHECK_FAILS(requireModestExpansion(1e6, 1e9), "256 MiB or 500 times");

    const std::string axes = "{'shape': (" + repeated("1,", 65) + ")}";
    CHECK_FAILS(valuesIn(std::string("\x93NUMPY\1\0", 8) + char(axes.size()) + '\0' + axes, 1),
                "more axes than the limit of 64");
    CHECK(valuesIn(repeated("Note 7 of many\n", 200) + "a,b\n1,2\n", 2) == Values{1, 2});
    for (const int titles : {201, 500})
        CHECK_FAILS(valuesIn(repeated("A title\n", titles) + "1,2\n", 2), "limit of 200 titles");
    for (const int comments : {1200, 2400})
        CHECK_FAILS(valuesIn(repeated("# " + std::string(1000, 'x') + "\n", comments) + "1,2\n", 2),
                    "1 MiB of titles and comments");
}

TEST_CASE("what other programs put around a table's numbers is left out, and mentioned") {
    for (const char* content : {
             ",a,b,c\n0,1,-2.5,3\n1,4,5,6.25\n",                 // pandas
             ",0,1,2\n7,1,-2.5,3\n3,4,5,6.25\n",                 // with numbered columns
             ",Unnamed: 0,a,b,c\n0,0,1,-2.5,3\n1,1,4,5,6.25\n",  // read and written again
             "Unnamed: 0,0,1,2\n0,1,-2.5,3\n1,4,5,6.25\n",
             ";a;b;c\n2024-05-01;1;-2,5;3\n2024-05-02;4;5;6,25\n",
             "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",1,-2.5,3\n\"2\",4,5,6.25\n",  // R's write.csv
             "\"V1\" \"V2\" \"V3\"\n\"1\" 1 -2.5 3\n\"2\" 4 5 6.25\n",       // and write.table
             "a\tb\tc\n1\t1\t-2.5\t3\n2\t4\t5\t6.25\n",                      // without quotes
             "a,b,c,target\n1,-2.5,3,setosa\n4,5,6.25,virginica\n",
             ",2020,2021,2022\n0,1,-2.5,3\n1,4,5,6.25\n",
             "id,label,a,b,c\n1,7,1,-2.5,3\n2,7,4,5,6.25\n",
             " a b c\n0 1 -2.5 3\n1 4 5 6.25\n",
             "Id,a,b,c\n1,TRUE,-2.5,3\n2,4,5,6.25\n",
             "# a b c\n1.000e+00 -2.500e+00 3.000e+00\n4.000e+00 5.000e+00 6.250e+00\n",
             "Run 5 of 2024\n1 -2.5 3\n4 5 6.25\n",
             "Date,2024-05-01\nRate,100\n\na,b,c\n\"1\",1,-2.5,3\n\"2\",4,5,6.25\n",
             "Results, final\n\n1,-2.5,3\n4,5,6.25\n",
             "2024 results;;\n;;\n1;-2,5;3\n4;5;6,25\n",
             "1,-2.5,3\n,,\n# 7,8,9\n4,5,6.25\n",
         }) {
        CAPTURE(std::string(content));
        const Reading reading = rowsIn(content, {.width = 3});
        CHECK(reading.values == Values{1, -2.5, 3, 4, 5, 6.25});
        CHECK(reading.notes != "");
    }
    CHECK(rowsIn(gzipped("1,2,\r\n\r\n3,1e-999,\r\n\r\n"), {.width = 2}).notes == "");
    CHECK_CONTAINS(rowsIn("1\n\n2\n", {}).notes, "left out line 2");
}

TEST_CASE("one column may have decimal commas") {
    for (const char* content :
         {"1,5\n2\n-0,25\n", "A title\nx\n1,500\n2\n-0,25\n", "\"1,5\"\n2\n\"-0,25\""})
        CHECK(valuesIn(content, 1) == Values{1.5, 2, -0.25});
    CHECK(valuesIn(",x\n0,5\n1,7\n", 1) == Values{5, 7});
    CHECK(valuesIn(",0\n0,5\n1,7\n", 1) == Values{5, 7});
    CHECK(valuesIn(",x\n,26\n,7\n", 1) == Values{26, 7});
    CHECK_FAILS(valuesIn("0,5\n1,7\n2,4\n", 1), "give --decimal comma, or --skip-columns 1");
    CHECK_FAILS(valuesIn("a,b\n1,5\n2,7\n", 1), "2 values, but the model takes 1");
}

TEST_CASE("a damaged first row passes for neither a header nor a title") {
    for (const std::string first :
         {"1,x,3", "x,2,3", ",,3", ",2,3", "a,b,3", "NA,NA,NA", "#N/A,#N/A,#N/A", "?,?,?", "1;2;3",
          "1 2 3", "1,2", "1,2,", "1,2,3,4", "7", "1.2.3,4x,5%", "####,2,3", "nan,nan,nan",
          "1,2,1e39"}) {
        CAPTURE(first);
        CHECK_FAILS(valuesIn(first + "\n4,5,6\n7,8,9\n", 3), "x, line 1");
        CHECK_FAILS(valuesIn("a,b,c\n" + first + "\n4,5,6\n7,8,9\n", 3), "x, line 2");
    }
    CHECK_FAILS(valuesIn("a,b,c\nx,y,z\n4,5,6\n", 3), "line 2, column a: 'x' is not");
    CHECK_FAILS(valuesIn("x\nabc\n2\n", 1), "line 2, column x: 'abc' is not");
    CHECK_FAILS(valuesIn("\uff17\n2\n", 1), "line 1");  // a full-width 7
    CHECK_FAILS(valuesIn("x\n1\n\"\"\n2\n", 1), "line 3, column x: the cell is empty");
}

TEST_CASE("what could be read in two ways gets a message, and the flag that it names settles it") {
    const std::string counting = "0,1,2\n4,5,6\n";
    CHECK_FAILS(valuesIn(counting, 3), "--skip-lines 0 to keep it, or --skip-lines 1");
    CHECK(rowsIn(counting, {.width = 3, .csv = {.skipLines = 0}}).values.size() == 6);
    CHECK(rowsIn(counting, {.width = 3, .csv = {.skipLines = 1}}).values == Values{4, 5, 6});
    CHECK(valuesIn("0,1,2\n1.0,2.0,3.0\n1.0,2.0,3.0\n1.0,2.0,3.0\n", 3).size() == 9);
    CHECK(valuesIn("0,1,2,3,4,5,6,7\n0,0,0,0,0,0,0,9\n", 8).size() == 8);
    CHECK(valuesIn("0,1\n1,0\n", 2) == Values{0, 1, 1, 0});

    CHECK_FAILS(valuesIn("0,4,5\n1,6,7\n", 2), "give --skip-columns 1");
    CHECK(rowsIn("0,4,5\n1,6,7\n", {.width = 2, .skipColumns = 1}).values == Values{4, 5, 6, 7});

    CHECK_FAILS(valuesIn("1,234\n", 1), "give --decimal point or --decimal comma");
    CHECK(rowsIn("1,234\n1,234,567.5\n", {.csv = {.decimalMark = '.'}}).values ==
          Values{1234, 1234567.5});
    CHECK(rowsIn("1,250\n1.234,5\n", {.csv = {.decimalMark = ','}}).values == Values{1.25, 1234.5});
    CHECK_FAILS(rowsIn("1;2.5\n", {.width = 2, .csv = {.decimalMark = ','}}),
                "'2.5' is not a plain");
}

TEST_CASE("a first line of numbers is a row if it is alone, or like those below it") {
    const std::vector<std::pair<std::string, Values>> tables{
        {"0,1,2\n", {0, 1, 2}},
        {"2019,2020,2021\n", {2019, 2020, 2021}},
        {"1,2,3\n5,0,9\n", {1, 2, 3, 5, 0, 9}},
        {"2019,2020,2021\n2020,2021,2022\n", {2019, 2020, 2021, 2020, 2021, 2022}},
        {"0,0,0\n" + repeated("0.5,0.5,0.5\n", 3), {0, 0, 0, .5, .5, .5, .5, .5, .5, .5, .5, .5}},
        {"7,2,9\n0.5,1.5,2.5\n", {7, 2, 9, 0.5, 1.5, 2.5}}};
    for (const auto& [content, values] : tables) {
        const Reading reading = rowsIn(content, {.width = 3});
        CHECK(reading.values == values);
        CHECK(reading.notes == "");
    }
    CHECK(valuesIn("0\n7\n2\n", 1) == Values{0, 7, 2});
    CHECK(valuesIn("0\n10\n20\n", 1) == Values{0, 10, 20});
}

TEST_CASE("a first line of numbers that stands out never becomes a row unasked") {
    for (const std::string first : {"2020,2021,2022\n", "1,2,3\n", "400,410,420\n"}) {
        CAPTURE(first);
        const std::string table = first + "0.5,0.25,1.5\n";
        CHECK_FAILS(valuesIn(table, 3), "--skip-lines 0 to keep it, or --skip-lines 1");
        CHECK(rowsIn(table, {.width = 3, .csv = {.skipLines = 1}}).values == Values{.5, .25, 1.5});
    }
    CHECK_FAILS(valuesIn("2020,2021,2022\n5000,0,9\n", 3), "may be a row or a header");
    CHECK_FAILS(valuesIn("0,1\n57,33\n", 2), "may be a row or a header");
    CHECK_FAILS(valuesIn("Results\n\n0\n0.5\n", 1), "line 3: '0' may be a row or a header");
    CHECK_FAILS(valuesIn("0\n0.5\n", 1), "may be a row or a header");
    const RowRequest skipping{.width = 2, .skipColumns = 1};
    CHECK_FAILS(rowsIn("country,2019,2020\nPeru,5,3\n", skipping), "may be a row or a header");
    CHECK(rowsIn("id,0,1\n17,5,3\n", skipping).values == Values{5, 3});
    CHECK(valuesIn("0,1,target\n5,3,cat\n", 2) == Values{5, 3});
}

TEST_CASE("tables that were joined give their rows, and no second header") {
    for (const char* table : {"a,b,c\n1.5,2.5,3.5\n", ",0,1,2\n0,1.5,2.5,3.5\n"})
        CHECK(valuesIn(repeated(table, 2), 3) == Values{1.5, 2.5, 3.5, 1.5, 2.5, 3.5});
    CHECK(valuesIn(repeated("0,1,2,3,4,5,6,7\n9,0,0,0,0,0,0,9\n", 3), 8).size() == 24);
    CHECK(rowsIn(repeated("0,1,2\n.5,.5,.5\n", 2), {.width = 3, .csv = {.skipLines = 1}}).values ==
          Values(6, 0.5));
    CHECK_FAILS(valuesIn(",a,b\n0,5,6\n,0,1\n0,7,8\n", 2), "line 3: this is the header of another");
}

TEST_CASE("no row is left out as a comment or a title") {
    for (const std::string error : {"#N/D", "#Н/Д", "#WERT!", "#NV"}) {
        CHECK_FAILS(valuesIn("1,2\n" + error + ",3\n4,5\n", 2), "line 2, column 1");
        CHECK_FAILS(valuesIn(error + "\n4\n", 1), "line 1, column 1");
    }
    CHECK_FAILS(valuesIn("1,2\n#YOK,3\n", 2), "line 2: '#YOK,3' may be a comment or a row");
    CHECK_FAILS(rowsIn("New York 1 2\nParis 3 4\nRome 5 6\n", {.width = 2, .skipColumns = 1}),
                "line 1");
    CHECK_FAILS(rowsIn("Oslo,NA,NA\nRome,5,6\n", {.width = 2, .skipColumns = 1}), "line 1");
    CHECK_FAILS(valuesIn("1.5,abc\n4,5,6\n7,8,9\n", 3), "line 1");

    const std::string ids = "id,a,b\n7,1,2\n#8,3,4\n# checked,5,6\n";
    CHECK_FAILS(valuesIn(ids, 2), "give --hash-lines comments or --hash-lines rows");
    const auto told = [](const std::string& table, HashLines hashLines) {
        return rowsIn(table, {.width = 2, .csv = {.hashLines = hashLines}}).values;
    };
    CHECK(told(ids, HashLines::Rows) == Values{1, 2, 3, 4});
    CHECK(told(ids, HashLines::Comments) == Values{1, 2});
    CHECK_FAILS(valuesIn("id,a,b\n#8,3,4\n", 2), "give --hash-lines rows");
    CHECK(told("id,a,b\n#8,3,4\n", HashLines::Rows) == Values{3, 4});
    CHECK(valuesIn("#a,b\n#seed,42\n1,2\n#3,4\n#######\n#end of day\n5,6\n", 2) ==
          Values{1, 2, 5, 6});
}

TEST_CASE("a mark that may group thousands is refused, wherever it stands") {
    const std::string far = repeated("980;5\n", 500) + "1.234;7\n";
    CHECK_FAILS(valuesIn(far, 2), "line 501, column 1: '1.234' is ambiguous");
    CHECK(rowsIn(far, {.width = 2, .csv = {.decimalMark = ','}}).values[1000] == 1234);
    for (const char* table : {"980;5\n1,234;7\n", "980\t5\n1.234\t7\n"})
        CHECK_FAILS(valuesIn(table, 2), "give --decimal point or --decimal comma");
    for (const char* table : {"1,125;2,500\n", "1.125;2.5\n", "1.125\t2.500\n", "1.125,2.500\n"})
        CHECK(valuesIn(table, 2) == Values{1.125, 2.5});
}

TEST_CASE("an index or a label does not stand in for a missing input, and no advice makes it") {
    for (const char* table :
         {",a,b\n0,5,6\n", ",0,1\n0,5,6\n", "\"a\" \"b\"\n\"1\" 5 6\n", "Id,a,b\n1,5,6\n",
          "a,b,target\n5,6,1\n", "a,b\n0,5,6\n1,7,8\n2,9,9\n", "x1,x2,x3,y\n5,6,7,1\n"}) {
        CAPTURE(std::string(table));
        const std::string error = errorOf([&] { valuesIn(table, 3); });
        CHECK_CONTAINS(error, "/x");
        CHECK(!contains(error, "--skip-columns"));
    }
    CHECK(rowsIn("a,b,class\n5,6,1\n", {.width = 3, .order = ColumnOrder::AsIs}).values ==
          Values{5, 6, 1});
    CHECK(rowsIn("x1,x2,y\n5,6,1\n", {.width = 2, .labelColumn = "y"}).values == Values{5, 6});
    CHECK_FAILS(valuesIn("name,a,b,label\nq,5,6,1\n", 2), "give --skip-columns 1");
    CHECK_FAILS(valuesIn("a,b,c\n1,2,3,4\n5,6,7,8\n", 3), "4 values, but the header has 3");
}

TEST_CASE("numbered columns that are out of order are refused, or put in order") {
    const std::string table = "x10,x11,age,x9\n10,11,40,9\n";
    CHECK_FAILS(valuesIn(table, 4), "'x9' comes after 'x11'; give --columns by-name");
    CHECK(rowsIn(table, {.width = 4, .order = ColumnOrder::ByName}).values ==
          Values{9, 10, 40, 11});
    CHECK(rowsIn(table, {.width = 4, .order = ColumnOrder::AsIs}).values == Values{10, 11, 40, 9});
    CHECK_FAILS(valuesIn("0,1,10,2,3,4,5,6,7,8,9\n" + repeated("5,", 11), 11),
                "'2' comes after '10'");
    CHECK_FAILS(valuesIn("r1c2,r1c1,r2c1,r2c2\n1,2,3,4\n", 4), "'r1c1' comes after 'r1c2'");
    for (const std::string names :
         {"V14,V4,V12,V9", "t-4,t-3,t-2,t-1", "x1,y1,x2,y2", "r1c1,r2c1,r1c2,r2c2"})
        CHECK(valuesIn(names + "\n1,2,3,4\n", 4) == Values{1, 2, 3, 4});
}

TEST_CASE("a table's label is the column that the names single out, or else the first") {
    const RowRequest request{.width = 2, .content = RowRequest::LabelledInputs};
    for (const char* content :
         {"label,pixel0,pixel1\n7,1,2\n", "label,1x1,1x2\n7,1,2\n", "7,1,2\n",
          ",a,b,class\n0,1,2,7\n", "pixel0,pixel1,digit\n1,2,7\n", "0,1,label\n1,2,7\n"}) {
        const Reading reading = rowsIn(content, request);
        CHECK(reading.values == Values{1, 2});
        CHECK(reading.labels == Values{7});
    }
    CHECK_FAILS(rowsIn("pixel0,pixel1\n1,2\n", request), "and no label");
    CHECK_FAILS(rowsIn("id,pixel0,pixel1\n0,1,2\n", request), "'id' is an index");
    CHECK_FAILS(rowsIn("class,a,target\n3,1,7\n", request), "give --label-column NAME");

    RowRequest told = request;
    for (const char* column : {"target", "3", "last"}) {
        told.labelColumn = column;
        const Reading reading = rowsIn("class,a,target\n3,1,7\n", told);
        CHECK(reading.values == Values{3, 1});
        CHECK(reading.labels == Values{7});
    }
    told.labelColumn = "y";
    CHECK_FAILS(rowsIn("7,1,2\n", told), "'y' is neither the name nor the number");

    told = request, told.csv.skipLines = 2;  // as the error for the units advises
    CHECK(rowsIn("a,b,label\nmm,mm,count\n1,2,7\n", told).labels == Values{7});
}
