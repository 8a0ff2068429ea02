// Llama (Touvron and others, 2023), and its kin such as SmolLM2. Read gpt2.h first. What differs:
//
//  - The norm takes off no mean, and nothing has a bias.
//  - A position is not added to x. It turns the queries and the keys.
//  - Several heads share their keys and values, which makes the cache smaller.
//  - The MLP has a gate: down(silu(gate(x)) · up(x)).
#pragma once

#include "fast/language/model.h"

namespace tensorf::inline linked {

class Llama : public LanguageModel {
public:
    explicit Llama(Checkpoint& file) {
        readSettings(file.config);
        const Index width = size.width, queries = size.heads * size.headSize,
                    keys = size.keyHeads * size.headSize;
        for (Index i = 0; i < size.layers; ++i) {
            const std::string block = "layers." + std::to_string(i);
            blocks_.push_back(
                {.first = file.vector(block + ".input_layernorm.weight", width),
                 .second = file.vector(block + ".post_attention_layernorm.weight", width),
                 .q = file.matrix(block + ".self_attn.q_proj.weight", queries, width),
                 .k = file.matrix(block + ".self_attn.k_proj.weight", keys, width),
                 .v = file.matrix(block + ".self_attn.v_proj.weight", keys, width),
                 .out = file.matrix(block + ".self_attn.o_proj.weight", width, queries),
                 .gate = file.matrix(block + ".mlp.gate_proj.weight", size.hidden, width),
                 .up = file.matrix(block + ".mlp.up_proj.weight", size.hidden, width),
                 .down = file.matrix(block + ".mlp.down_proj.weight", width, size.hidden)});
        }
        last_ = file.vector("norm.weight", width);
        scores_ = file.matrix(tied_ ? "embed_tokens.weight" : "lm_head.weight", size.vocabulary,
                              width, last_);
        words_ = tied_ ? scores_ : file.table("embed_tokens.weight", size.vocabulary, width);
        hasGate_ = true;
        noteLoaded(file, scores_.type());
    }

    void forward(const Tokens& t, Stream stream) const override {
        const LinearOptions plain{.stream = stream}, added{.adds = true, .stream = stream},
            activated{.activation = Activation::Silu, .stream = stream};
        const Tensorf<2> queriesAndKeys = t.qkv.range(1, 0, t.q().shape(1) + t.k().shape(1));

        gather(words_, t.ids, t.x, stream);
        for (std::size_t i = 0; i < blocks_.size(); ++i) {
            const Block& block = blocks_[i];

            rmsNorm(t.x, block.first, epsilon_, t.normed, stream);
            linear(t.normed, block.q, {}, t.q(), plain);
            linear(t.normed, block.k, {}, t.k(), plain);
            linear(t.normed, block.v, {}, t.v(), plain);
            rotate(queriesAndKeys, t.positions, size.headSize, base_, stream);
            attend(t.q(), t.k(), t.v(), t.positions, t.cache[i], t.mixed, stream);
            linear(t.mixed, block.out, {}, t.x, added);

            rmsNorm(t.x, block.second, epsilon_, t.normed, stream);
            linear(t.normed, block.gate, {}, t.gate, activated);
            linear(t.normed, block.up, {}, t.hidden, plain);
            multiply(t.gate, t.hidden, t.hidden, stream);
            linear(t.hidden, block.down, {}, t.x, added);
        }
        rmsNorm(t.last(t.x), last_, epsilon_, t.last(t.normed), stream);
        linear(t.last(t.normed), scores_, {}, t.logits, plain);
    }

private:
    struct Block {
        Tensorf<1> first, second;  // the norms' gains
        WeightMatrix q, k, v, out, gate, up, down;
    };

    void readSettings(Config& config) {
        size.vocabulary = config.size("vocab_size");
        size.context = config.size("max_position_embeddings", 2048);
        size.layers = config.size("num_hidden_layers");
        size.width = config.size("hidden_size");
        size.hidden = config.size("intermediate_size");
        size.heads = config.size("num_attention_heads");
        size.keyHeads = config.size("num_key_value_heads", size.heads);
        size.headSize = config.size("head_dim", size.width / size.heads);
        if (size.heads % size.keyHeads != 0)
            config.refuse("num_key_value_heads", "which does not divide num_attention_heads");
        if (size.headSize % 2 != 0) config.refuse("head_dim", "but a head's size must be even");

        epsilon_ = config.number("rms_norm_eps", 1e-6f);
        base_ = config.number("rope_parameters.rope_theta", config.number("rope_theta", 10000));
        tied_ = config.choice("tie_word_embeddings", {"false", "true"}) == "true";
        startIds = config.ids("bos_token_id", size.vocabulary, {1});
        endIds = config.ids("eos_token_id", size.vocabulary, {2});

        config.choice("hidden_act", {"silu"});
        for (const char* key : {"rope_parameters.rope_type", "rope_scaling.rope_type"})
            config.choice(key, {"default"});
        for (const char* key : {"attention_bias", "mlp_bias", "rope_interleaved"})
            config.choice(key, {"false"});
        config.refuseTheRest();
    }

    WeightMatrix words_, scores_;  // (vocabulary, width)
    std::vector<Block> blocks_;
    Tensorf<1> last_;
    float epsilon_ = 0, base_ = 0;
    bool tied_ = false;
};

}  // namespace tensorf::inline linked
