// EXIF blocks for the tests, written byte by byte, and files around them.
#pragma once

#include <string>

using namespace std::string_literals;

/// Each holds a camera make, and then the orientation.
inline std::string bigEndianBlock(char code) {
    return "MM\0*\0\0\0\x08\0\x02"s + "\x01\x0F\0\x02\0\0\0\x02X\0\0\0"s +
           "\x01\x12\0\x03\0\0\0\x01\0"s + code + "\0\0"s;
}
inline std::string littleEndianBlock(char code) {
    return "II*\0\x08\0\0\0\x02\0"s + "\x0F\x01\x02\0\x02\0\0\0X\0\0\0"s +
           "\x12\x01\x03\0\x01\0\0\0"s + code + "\0\0\0"s;
}

inline std::string app1(const std::string& contents) {
    return "\xFF\xE1\0"s + char(contents.size() + 2) + contents;
}
inline std::string jpegWith(const std::string& block) {
    return "\xFF\xD8" + app1("Exif\0\0"s + block);
}

inline std::string pngWith(const std::string& block) {
    return "\x89PNG\r\n\x1A\n"s + "\0\0\0\x01tEXtx...."s + "\0\0\0"s + char(block.size()) + "eXIf" +
           block + "....";
}
