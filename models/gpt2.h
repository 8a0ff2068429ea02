// GPT-2 (Radford and others, 2019): from some tokens to a score for each that could come next.
//
// A token becomes a row of 768 values, x. Twelve blocks each add two things to that row:
//
//     x ──┬──────────────────────────────────(+)──┬────────────────────────────(+)── x
//         └─ norm ─ q, k, v ─ attend ─ out ───┘   └─ norm ─ up ─ GELU ─ down ───┘
//                              ↕
//            the keys and values of the tokens before
//
// Attention is the one place where tokens meet, and it looks only backwards. So a new token changes
// nothing before it: its own row goes through the blocks, and the cache answers for all the others.
// The second part is an MLP, as in mlp.h, on each row alone.
//
// fast/language/steps.h defines each operation. Read llama.h next, or fast/language/decoder.h.
#pragma once

#include "fast/language/model.h"

namespace tensorf::inline linked {

class Gpt2 : public LanguageModel {
public:
    /// The tensors have the names and the shapes that they were published with.
    explicit Gpt2(Checkpoint& file) {
        readSettings(file.config);
        const Index width = size.width;
        const auto norm = [&](const std::string& name) {
            return Norm{file.vector(name + ".weight", width), file.vector(name + ".bias", width)};
        };
        const auto dense = [&](const std::string& name, Index inputs, Index outputs) {
            return Dense{file.turnedMatrix(name + ".weight", outputs, inputs),
                         file.vector(name + ".bias", outputs)};
        };
        for (Index i = 0; i < size.layers; ++i) {
            const std::string block = "h." + std::to_string(i);
            blocks_.push_back({.first = norm(block + ".ln_1"),
                               .second = norm(block + ".ln_2"),
                               .qkv = dense(block + ".attn.c_attn", width, 3 * width),
                               .out = dense(block + ".attn.c_proj", width, width),
                               .up = dense(block + ".mlp.c_fc", width, size.hidden),
                               .down = dense(block + ".mlp.c_proj", size.hidden, width)});
        }
        last_ = norm("ln_f");
        places_ = file.table("wpe.weight", size.context, width);
        // A few of the last norm's outputs are hundreds of times the others. Its gain tells which.
        scores_ = file.matrix(tied_ ? "wte.weight" : "lm_head.weight", size.vocabulary, width,
                              last_.gain);
        words_ = tied_ ? scores_ : file.table("wte.weight", size.vocabulary, width);
        noteLoaded(file, scores_.type());
    }

    void forward(const Tokens& t, Stream stream) const override {
        const LinearOptions plain{.stream = stream}, added{.adds = true, .stream = stream},
            activated{.activation = activation_, .stream = stream};

        // What each token is, and where it stands.
        gather(words_, t.ids, t.x, stream);
        gather(places_, t.positions, t.normed, stream);
        add(t.x, t.normed, t.x, stream);

        for (std::size_t i = 0; i < blocks_.size(); ++i) {
            const auto& [first, second, qkv, out, up, down] = blocks_[i];

            layerNorm(t.x, first.gain, first.bias, epsilon_, t.normed, stream);
            linear(t.normed, qkv.weight, qkv.bias, t.qkv, plain);
            attend(t.q(), t.k(), t.v(), t.positions, t.cache[i], t.mixed, stream);
            linear(t.mixed, out.weight, out.bias, t.x, added);

            layerNorm(t.x, second.gain, second.bias, epsilon_, t.normed, stream);
            linear(t.normed, up.weight, up.bias, t.hidden, activated);
            linear(t.hidden, down.weight, down.bias, t.x, added);
        }

        // A word's score is the product of the row with that word's own. This one matrix is a third
        // of the weights, so a prompt's earlier rows are left out.
        layerNorm(t.last(t.x), last_.gain, last_.bias, epsilon_, t.last(t.normed), stream);
        linear(t.last(t.normed), scores_, {}, t.logits, plain);
    }

private:
    struct Norm {
        Tensorf<1> gain, bias;  // (width)
    };

    struct Dense {
        WeightMatrix weight;  // (outputs, inputs)
        Tensorf<1> bias;      // (outputs)
    };

    struct Block {
        Norm first, second;
        Dense qkv, out;  // width → 3 · width, and width → width
        Dense up, down;  // width → hidden → width
    };

    /// The defaults are those of transformers.
    void readSettings(Config& config) {
        size.vocabulary = config.size("vocab_size", 50257);
        size.context = config.size("n_positions", 1024);
        size.layers = config.size("n_layer", 12);
        size.width = config.size("n_embd", 768);
        size.hidden = config.size("n_inner", 4 * size.width);
        size.heads = size.keyHeads = config.size("n_head", 12);
        size.headSize = size.width / size.heads;
        if (size.width % size.heads != 0) config.refuse("n_head", "which does not divide n_embd");

        epsilon_ = config.number("layer_norm_epsilon", 1e-5f);
        const std::string name =
            config.choice("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu", "relu"});
        activation_ = name == "relu"   ? Activation::Relu
                      : name == "gelu" ? Activation::Gelu
                                       : Activation::GeluTanh;
        tied_ = config.choice("tie_word_embeddings", {"true", "false"}) == "true";
        startIds = config.ids("bos_token_id", size.vocabulary, {50256});
        endIds = config.ids("eos_token_id", size.vocabulary, {50256});

        config.choice("scale_attn_weights", {"true"});
        config.choice("scale_attn_by_inverse_layer_idx", {"false"});
        config.choice("add_cross_attention", {"false"});
        config.refuseTheRest();
    }

    WeightMatrix words_;   // (vocabulary, width)
    WeightMatrix places_;  // (context, width)
    std::vector<Block> blocks_;
    Norm last_;
    WeightMatrix scores_;  // (vocabulary, width); the words again, if they are tied
    Activation activation_;
    float epsilon_ = 0;
    bool tied_ = true;
};

}  // namespace tensorf::inline linked
