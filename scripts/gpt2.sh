#!/bin/sh
# Downloads GPT-2 (OpenAI, MIT licence) to data/gpt2. A file gets its name only once its sum is
# right. GPT2_URL names another mirror, and GPT2_DIR another folder.
set -eu

name=gpt2 title=GPT-2
mirror=${GPT2_URL:-https://huggingface.co/openai-community/gpt2/resolve/main}
folder=${GPT2_DIR:-data/gpt2}
contents() { cat "$1"; }
. "$(dirname "$0")/download.sh"

download_all <<SUMS
0daed7749b4f02b8f76240d5444551d7b08712dab4d0adb8239c56ba823bb7b4 config.json
8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6 tokenizer.json
248dfc3911869ec493c76e65bf2fcf7f615828b0254c12b473182f0f81d3a707 model.safetensors
SUMS
