// One warp's request as a picture. page_frame.h gives the classes their colours.
//
//     global memory    0 1 2 3 ... 31   lanes     shared memory    0 1 2 ... 31   banks
//                      | |  \ \                           pass 1   0 2 4          the lanes that
//                     [▮▮··] [▮▮··]     sectors           pass 2   1 3 5          it serves
#include <set>

#include "emulator/program/profile.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr int kLanes = 32, kBanks = 32, kSectorBytes = 32, kWordBytes = 4;
constexpr double kLeft = 60, kPitch = 26, kHeight = 16;  // in pixels: the margin; a lane or a bank

std::string box(const char* kind, double x, double y, double width) {
    return words("<rect class='", kind, "' x='", x, "' y='", y, "' width='", width, "' height='",
                 kHeight, "'/>");
}

template <class Text>
std::string label(const char* kind, double x, double y, const Text& text) {
    return words("<text class='", kind, "' x='", x, "' y='", y + 12, "'>", text, "</text>");
}

template <class Text>
std::string cell(const char* kind, int column, double y, const Text& text) {
    const double x = kLeft + column * kPitch;
    return box(kind, x + 1, y, kPitch - 2) + label(kind, x + kPitch / 2, y, text);
}

std::string figure(const std::string& shapes, double height, const std::string& caption) {
    return words("<figure><svg role='img' viewBox='0 0 ", kLeft + kLanes * kPitch, " ", height,
                 "'>", shapes, "</svg><figcaption>", caption, "</figcaption></figure>\n");
}

std::string strideOf(const Traffic& row) {
    const auto [low, high] = std::minmax(row.example[0], row.example[1]);
    if (low == 0) return "";
    if (low == high) return " Lanes 0 and 1 use the same address.";
    return words(" Lanes 0 and 1 are ", counted(std::int64_t(high - low), "byte"), " apart.");
}

std::string overSectors(const Traffic& row) {
    std::set<Address> used(row.example.begin(), row.example.end());
    used.erase(0);
    std::map<Address, double> leftOf;  // for each sector
    for (const Address address : used) leftOf[address / kSectorBytes];
    const double pitch = std::min(4 * kPitch, kLanes * kPitch / double(leftOf.size()));
    const double byte = (pitch - 6) / kSectorBytes, y = 56;

    std::string shapes = label("side", 0, 0, "lanes") + label("side", 0, y, "sectors");
    double x = kLeft + (kLanes * kPitch - pitch * double(leftOf.size())) / 2 + 3;
    for (auto& [sector, left] : leftOf) {
        shapes += box("unused", left = x, y, pitch - 6);
        const bool gap = sector != leftOf.begin()->first && !leftOf.contains(sector - 1);
        if (gap) shapes += label("gap", x - 3, y + kHeight - 4, "…");
        x += pitch;
    }
    for (int lane = 0; lane < kLanes; ++lane) {
        const Address address = row.example[lane];
        shapes += cell(address == 0 ? "idle" : "lane", lane, 0, lane);
        if (address == 0) continue;
        const double at = leftOf[address / kSectorBytes] + double(address % kSectorBytes) * byte;
        shapes += box("used", at, y, row.width * byte) +
                  words("<path d='M", kLeft + (lane + 0.5) * kPitch, " ", kHeight, "L",
                        at + row.width * byte / 2, " ", y, "'/>");
    }
    return figure(
        shapes, y + 2 * kHeight,
        words("This warp uses <b class='used'>", counted(std::ssize(used) * row.width, "byte"),
              "</b>, and moves ", counted(std::ssize(leftOf), "sector"), ", which is ",
              counted(std::ssize(leftOf) * kSectorBytes, "byte"), ".", strideOf(row),
              used.size() * row.width < leftOf.size() * kSectorBytes ? " Pink is unused." : ""));
}

/// A pass moves 128 bytes. Twice as many lanes fit if they load in pairs.
int lanesInPass(const Traffic& row) {
    const auto inPairs = [&](int distance) {
        for (int lane = 0; lane < kLanes; ++lane) {
            const auto [low, high] = std::minmax(row.example[lane], row.example[lane ^ distance]);
            if (low != 0 && low != high) return false;
        }
        return row.what.ends_with("load");
    };
    return std::min(kLanes, (inPairs(1) || inPairs(2) ? 2 : 1) * kBanks * kWordBytes / row.width);
}

std::string overBanks(const Traffic& row) {
    constexpr int kMostDrawn = 8;  // passes
    const auto top = [](int pass) { return (pass + 1) * (kHeight + 2); };
    std::string shapes = label("side", 0, 0, "banks");
    for (int bank = 0; bank < kBanks; ++bank) shapes += cell("bank", bank, 0, bank);

    const int group = lanesInPass(row);
    int passes = 0, least = 0;
    for (int first = 0; first < kLanes; first += group) {
        std::map<Address, std::vector<int>> lanesAt;  // for each word
        for (int lane = first; lane < first + group; ++lane)
            for (int at = 0; at < row.width && row.example[lane] != 0; at += kWordBytes)
                lanesAt[(row.example[lane] + at) / kWordBytes].push_back(lane);
        std::array<int, kBanks> served{};
        for (const auto& [word, lanes] : lanesAt) {
            const int bank = int(word % kBanks), pass = passes + served[bank]++;
            if (pass < kMostDrawn)
                shapes += cell(pass == passes ? "lane" : "conflict", bank, top(pass),
                               words(lanes[0], lanes.size() > 1 ? "+" : ""));
        }
        passes += std::ranges::max(served), least += lanesAt.empty() ? 0 : 1;
    }
    for (int pass = 0; pass < std::min(passes, kMostDrawn + 1); ++pass)
        shapes += label("side", 0, top(pass),
                        pass < kMostDrawn ? words("pass ", pass + 1) : words("… to pass ", passes));
    const char* why =
        passes == least ? "" : ", since <b class='conflict'>lanes wait</b> for a bank";
    return figure(shapes, top(std::min(passes, kMostDrawn + 1)),
                  words("This warp takes ", counted(passes, "pass", "es"), why, ".", strideOf(row),
                        " <small>A box is a lane; + is several.</small>"));
}

}  // namespace

Address lowestOf(const Traffic& row) {
    return std::ranges::min(row.example, {}, [](Address address) { return address - 1; });
}

std::string pictureOf(const Traffic& row) {
    if (lowestOf(row) == 0) return "";
    return isShared(row) ? overBanks(row) : overSectors(row);
}

}  // namespace tensorf::inline linked::detail::emulator
