// tensorf beamform: a recording's beams, written as they are formed, and their power.
#include <unistd.h>

#include <filesystem>
#include <numeric>

#include "commands/output.h"
#include "commands/radio.h"
#include "io/npy.h"
#include "io/recording_formats.h"

namespace tensorf::inline linked::detail {

namespace {

/// (beams, channels, inputs), or pairs of real numbers with one more axis.
Tensor<Cf32, 3> loadAllWeights(const std::string& path) {
    const NpyHeader header = naming(path, [&] { return peekNpyHeader(InputFile(path)); });
    const std::vector<Index>& shape = header.shape;
    if (shape.size() == 3) return loadNpy<Cf32, 3>(path);
    if (shape.size() != 4 || shape[3] != 2 || header.type.kind == NumberType::Complex)
        fail(path, ": it holds ", text(shape), " of ", header.type.name(),
             ", but weights are complex (beams, channels, inputs), or pairs with a last axis of 2",
             shape.size() == 2 ? "; for one beam, save w[None]" : "");
    const Tensorf<4> pairs = loadNpy<float, 4>(path);
    const Tensor<Cf32, 3> weights(shape[0], shape[1], shape[2]);
    std::copy_n(pairs.data(), pairs.size(), reinterpret_cast<float*>(weights.data()));
    return weights;
}

/// Those of the selected channels, from a file that has only them or all of the recording's.
Tensor<Cf32, 3> loadWeights(const std::string& path, const Pipeline& pipeline) {
    const RadioRun& run = pipeline.facts();
    const Index allChannels = pipeline.recording().channels;
    Tensor<Cf32, 3> w = loadAllWeights(path);
    if (w.shape(0) == 0 || w.shape(2) != run.inputs ||
        (w.shape(1) != run.channels && w.shape(1) != allChannels))
        fail(path, ": the weights are ", text(w.shape()), ", but ", run.file, " needs (beams, ",
             run.channels == allChannels ? "" : std::to_string(run.channels) + " or ", allChannels,
             ", ", run.inputs, ")");
    if (w.shape(1) != run.channels)
        w = w.range(1, run.firstChannel, run.firstChannel + run.channels).clone();
    if (!std::all_of(w.data(), w.data() + w.size(),
                     [](Cf32 z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }))
        fail(path, ": a weight is NaN or infinite");
    return w;
}

/// The mean of |y|² for each beam, kept two ways. Neither grows with the recording's length.
struct BeamPower {
    Tensor<double, 2> byChannel;  // (beams, channels), over all times
    Tensor<double, 2> byTime;     // (beams, bins), over all channels and the times of one bin
    Index timesPerBin = 1;        // the last bin may hold fewer
};

/// Adds up |y|², and then divides.
class PowerMeter {
public:
    PowerMeter(Index beams, const RadioRun& run) : times_(run.times) {
        constexpr Index kMostBins = 512;  // as many as a plot can show
        const Index timesPerBin = ceilDiv(run.times, kMostBins);
        sums_ = {Tensor<double, 2>(beams, run.channels),
                 Tensor<double, 2>(beams, ceilDiv(run.times, timesPerBin)), timesPerBin};
    }

    void add(Index channel, Index beam, Index firstTime, std::span<const Cf32> y) {
        for (Index done = 0; done < std::ssize(y);) {
            const Index bin = (firstTime + done) / sums_.timesPerBin;
            const Index end =
                std::min<Index>(std::ssize(y), (bin + 1) * sums_.timesPerBin - firstTime);
            double real = 0, imaginary = 0;
            for (; done < end; ++done) {
                real += double(y[done].real()) * y[done].real();
                imaginary += double(y[done].imag()) * y[done].imag();
            }
            sums_.byChannel(beam, channel) += real + imaginary;
            sums_.byTime(beam, bin) += real + imaginary;
        }
    }

    BeamPower means() && {
        const Tensor<double, 2> byChannel = sums_.byChannel, byTime = sums_.byTime;
        const Index perBin = sums_.timesPerBin;
        const Index channels = byChannel.shape(1);
        for (Index beam = 0; beam < byChannel.shape(0); ++beam) {
            for (Index channel = 0; channel < channels; ++channel)
                byChannel(beam, channel) /= double(times_);
            for (Index bin = 0; bin < byTime.shape(1); ++bin)
                byTime(beam, bin) /= double(channels * std::min(perBin, times_ - bin * perBin));
        }
        return sums_;
    }

private:
    Index times_;
    BeamPower sums_;
};

void beamformChunk(const Pipeline& pipeline, const Chunk& chunk, const Tensor<Cf32, 3>& w,
                   const Tensor<Cf32, 3>& y) {
    withSampleType(pipeline.sampleType(), [&]<class T>(T) {
        beamform(w, pipeline.samples<T>(chunk), y, {.stream = chunk.stream});
    });
}

/// An output whose pieces come out of order. A pipe or a descriptor takes bytes only in order, so
/// for these they are gathered in a nameless file first.
class ScatteredOutput {
public:
    explicit ScatteredOutput(const std::string& path) : output_(path) {
        namespace fs = std::filesystem;
        if (!output_.temporaryName().empty() || fs::is_character_file(path)) return;
        scratchName_ = fs::temp_directory_path() / ".tensorf-XXXXXX";
        const int made = mkstemp(scratchName_.data());
        require(made >= 0);
        scratch_ = owned(made);
        unlink(scratchName_.c_str());
    }

    void writeAt(Index offset, std::string_view bytes) {
        if (!scratch_) return output_.writeAt(offset, bytes);
        for (Index done = 0; !bytes.empty(); bytes.remove_prefix(done), offset += done) {
            done = pwrite(*scratch_, bytes.data(), bytes.size(), offset);
            require(done > 0);
        }
    }

    void commit() {
        const Index size = scratch_ ? lseek(*scratch_, 0, SEEK_END) : 0;
        std::string piece;
        for (Index at = 0; at < size; at += std::ssize(piece)) {
            piece.resize(std::min(kChunkBytes, size - at));
            readExactly(scratch_, at, std::ssize(piece), piece.data());
            output_.append(piece);
        }
        output_.commit();
    }

private:
    void require(bool succeeded) const {
        if (!succeeded) fail(scratchName_, ": cannot gather the beams: ", lastCause());
    }

    LongOutput output_;
    Descriptor scratch_;
    std::string scratchName_;
};

/// Writes (channels, beams, times) to `output`, if there is one. Time is the fastest axis there,
/// so a chunk adds a piece to every row of the file.
BeamPower formBeams(Pipeline& pipeline, const Tensor<Cf32, 3>& w, ScatteredOutput* output) {
    const RadioRun& run = pipeline.facts();
    const Index beams = w.shape(0), rows = run.channels * beams;
    const std::string header =
        npyHeaderText(numberType<Cf32>(), std::array{run.channels, beams, run.times});
    if (output != nullptr) output->writeAt(0, header);

    std::array<Tensor<Cf32, 1>, 2> formed, onHost;  // for each slot; on the CPU they are the same
    naming(run.file, [&] {
        const Index size = rows * pipeline.chunkTimes();
        for (int slot = 0; slot < pipeline.slots(); ++slot) {
            formed[slot] = Tensor<Cf32, 1>({size}, pipeline.place());
            onHost[slot] = run.onGpu ? Tensor<Cf32, 1>({size}, Place::Pinned) : formed[slot];
        }
        if (run.onGpu) w.copyToDevice();
    });

    const auto start = [&](const Chunk& chunk) {
        const Tensor<Cf32, 1> y = formed[chunk.slot].range(0, 0, rows * chunk.times);
        beamformChunk(pipeline, chunk, w, y.reshape(run.channels, beams, chunk.times));
        if (run.onGpu) onHost[chunk.slot].range(0, 0, y.size()).copyFrom(y, chunk.stream);
    };
    PowerMeter meter(beams, run);
    pipeline.run(start, [&](const Chunk& chunk) {
        for (Index row = 0; row < rows; ++row) {
            const std::span y(onHost[chunk.slot].data() + row * chunk.times, chunk.times);
            meter.add(row / beams, row % beams, chunk.firstTime, y);
            if (output != nullptr)
                output->writeAt(
                    Index(header.size() + (row * run.times + chunk.firstTime) * sizeof(Cf32)),
                    {reinterpret_cast<const char*>(y.data()), y.size_bytes()});
        }
    });
    return std::move(meter).means();
}

void printSummary(const BeamSummary& summary) {
    constexpr std::size_t kMostLines = 10;
    std::vector<std::size_t> beams(summary.power.size());
    std::iota(beams.begin(), beams.end(), 0);
    const auto rank = [&](std::size_t beam) {  // fmax puts a NaN last
        return std::pair(-std::fmax(summary.power[beam], -1), beam);
    };
    std::sort(beams.begin(), beams.end(), [&](auto a, auto b) { return rank(a) < rank(b); });
    std::cout << describe(summary.run) << "\n  beam  mean power, the brightest first\n";
    for (const std::size_t beam : std::span(beams).first(std::min(kMostLines, beams.size())))
        std::cout << format("%6zu  %.6g\n", beam, summary.power[beam]);
    if (beams.size() > kMostLines) std::cout << "  and " << beams.size() - kMostLines << " more\n";
}

// ---- The plot ----

/// A line for each beam while they can be told apart, and then a heat map.
void drawBeams(Canvas& canvas, Box box, const std::string& title, const Axis& across,
               const Tensor<double, 2>& power) {
    const Index beams = power.shape(0);
    const Axis range = amountAxis("power", valuesOf(power.clone()));
    if (beams > kLineColours)
        return drawHeatMap(canvas, {box, title, across, rowAxis("beam", beams)}, power, range);
    std::vector<std::string> names(beams);
    for (Index b = 0; beams > 1 && b < beams; ++b) names[b] = "beam " + std::to_string(b);
    drawRows(canvas, {box, title, across, range}, power, names);
}

/// Each beam's power: in all, by channel and by time.
void plot(const std::string& path, const BeamPower& power, const BeamSummary& summary) {
    const auto& [run, means] = summary;
    if (power.byChannel.size() == 0) fail(path, ": there are no beams to draw");

    Canvas canvas(kPlotWidth, 1070, fileName(run.file),
                  counted(std::ssize(means), "beam") + ", " +
                      bandOf(run.channels, run.firstHz, run.stepHz) + noteOnGrey(means));
    drawPowers(canvas, {125, 140, 1090, 200}, "beam", means);
    drawBeams(canvas, {125, 465, 1090, 200}, "By channel", channelAxis(run), power.byChannel);
    const double times = double(power.byTime.shape(1)) * double(power.timesPerBin);
    drawBeams(canvas, {125, 790, 1090, 200}, "By time", countingAxis("time (samples)", times),
              power.byTime);
    canvas.save(path);
}

}  // namespace

int beamformRecording(const RadioRequest& request, const Settings& settings) {
    checkOutputs(request.output, request.plot, {request.recording, request.weights});
    Pipeline pipeline(request.recording, request.reading, settings);
    const RadioRun& run = pipeline.facts();
    const Tensor<Cf32, 3> w = loadWeights(request.weights, pipeline);
    const Index beams = w.shape(0), beamBytes = run.channels * beams * Index{sizeof(Cf32)};
    // Beams may take more room than the samples, because longer pieces mean fewer writes.
    const Index chunkTimes = kChunkBytes / std::max(pipeline.bytesPerTime(), beamBytes / 4);
    pipeline.plan({double(beams), chunkTimes, double(w.size()) * sizeof(Cf32), double(beamBytes)},
                  settings);

    requireNoRecordingAt(request.output, pipeline.recording(), {run.channels, beams, run.times});
    std::optional<ScatteredOutput> output;
    if (!request.output.empty()) output.emplace(request.output);
    const BeamPower power = formBeams(pipeline, w, output ? &*output : nullptr);
    if (output) output->commit();

    BeamSummary summary{.run = run};
    for (Index beam = 0; beam < beams; ++beam) {
        const double* spectrum = &power.byChannel(beam, 0);
        summary.power.push_back(std::accumulate(spectrum, spectrum + run.channels, 0.0) /
                                double(run.channels));
    }
    warnUnlessFinite(run, summary.power);
    if (!request.plot.empty()) plot(request.plot, power, summary);
    if (settings.json)
        std::cout << toJson(summary);
    else if (request.output.empty())
        printSummary(summary);
    return 0;
}

}  // namespace tensorf::inline linked::detail
