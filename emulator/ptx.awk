# The part of emulator/rewrite for inline PTX. Each operand becomes a Register and each instruction
# a call, both of include/cuda_ptx.h:
#
#     asm("mul.lo.s32 %0, %1, 3;" : "=r"(y) : "r"(x));
#
#     do { auto& out0 = (y); Register in0{}; Register in1 = held(x); mul<s32>(in0, in1, 3); give(in0, out0); } while (0);

# "ld.global.nc.v4.f32" is ld<f32>, and "setp.lt.s32" is setp_lt<s32>.
function functionOf(opcode,    part, n, i, name, types) {
    if (opcode ~ /^(atom|red)[.]/) sub(/[.]relaxed/, "", opcode)
    n = split(opcode, part, ".")
    name = part[1] (part[1] ~ /^(and|or|xor|not)$/ ? "_" : "")
    for (i = 2; i <= n; ++i)
        if (part[i] ~ /^(([subf]|[bt]f)(8|16|32|64)|pred)$/) types = types (types == "" ? "" : ", ") PTX part[i]
        else if (part[i] !~ "^(" NO_DIFFERENCE ")$" || opcode ~ /^(cvta.*shared|membar.cta)/) name = name "_" part[i]
    gsub(/::/, "_", name)
    return PTX name (types == "" ? "" : "<" types ">")
}

# A name is one that `.reg` has declared, or else a special register.
function valueOf(word) {
    if (word ~ /^%[0-9]+$/) return "ptx_in" substr(word, 2)
    if (word ~ /^0[fFdD]/) return PTX (word ~ /^0[dD]/ ? "Double{{0x" substr(word, 3) "}}" : "Register{0x" substr(word, 3) "}")
    if (word ~ /^[0-9]/) return word
    sub(/^%+/, "", word)
    if (word in declared) return "ptx_own_" word
    return PTX (sub(/[.]/, "().", word) ? word : word "()")
}

# `space` is that of the first address: only cp.async has a second, and that is global.
function argumentsOf(rest, space,    done, token) {
    while (match(rest, /[][{}+]|[%A-Za-z_0-9][%A-Za-z_0-9.]*/)) {
        done = done substr(rest, 1, RSTART - 1)
        token = substr(rest, RSTART, RLENGTH)
        rest = substr(rest, RSTART + RLENGTH)
        if (token == "[") { done = done PTX space "("; space = "global" }
        else if (token == "{") done = done PTX "several("
        else done = done (token == "+" ? "," : token ~ /[]}]/ ? ")" : valueOf(token))
    }
    return done rest
}

function statementOf(line,    word, n, i, guard, done) {
    n = split(line, word, /[ \t,]+/)
    if (word[1] == ".reg") {
        for (i = 3; i <= n; ++i)
            if (sub(/^%*/, "", word[i]) && word[i] != "") { declared[word[i]]; done = done PTX (word[2] == ".pred" ? "Predicate" : "Register") " ptx_own_" word[i] "{}; " }
        return done
    }
    if (match(word[1], /^@!?/)) {
        guard = "if (" substr(word[1], 2, RLENGTH - 1) valueOf(substr(word[1], RLENGTH + 1)) ".bits) "
        sub(/^[^ \t]+[ \t]+/, "", line)
        return guard statementOf(line)
    }
    match(line, /^[A-Za-z_0-9.:]*/)
    n = RLENGTH
    return functionOf(substr(line, 1, n)) "(" argumentsOf(substr(line, n + 1), word[1] ~ /[.]shared/ ? "shared" : "global") "); "
}

function statementsOf(ptx,    done, n) {
    split("", declared)
    gsub(/\/\/[^\\]*|\\[nt]/, " ", ptx)
    for (; match(ptx, /[^ \t]/); ptx = substr(ptx, n + 1)) {
        ptx = substr(ptx, RSTART)
        n = ptx ~ /^[{}]/ ? 1 : index(ptx ";", ";")
        done = done (n == 1 ? substr(ptx, 1, 1) : statementOf(substr(ptx, 1, n - 1)))
    }
    return done
}

# But for those in comments.
function stringsIn(rest,    all) {
    for (; match(rest, /"([^"\\]|\\.)*"|\/\/[^\n]*|\/[*]([^*]|[*]+[^*\/])*[*]+\//); rest = substr(rest, RSTART + RLENGTH))
        if (substr(rest, RSTART, 1) == "\"") all = all substr(rest, RSTART + 1, RLENGTH - 2)
    return all
}

# Reads the operands from `from` on into `loads` and `stores`. Returns the place of the last bracket.
function readOperands(from,    at, n, depth, start, value, constraint) {
    loads = stores = ""
    n = 0
    for (at = from; at = find("[()]", at); ++at) {
        if (substr(code, at, 1) == "(") { if (!depth++) start = at; continue }
        if (!depth--) break
        if (depth) continue
        value = substr(code, start, at - start + 1)
        gsub(/\\?\r?\n/, " ", value)
        constraint = stringsIn(substr(text, from, start - from))
        if (constraint ~ /[=+]/) {
            loads = loads "auto& ptx_out" n " = " value "; "
            stores = stores PTX "give(ptx_in" n ", ptx_out" n "); "
            value = "(ptx_out" n ")"
        }
        loads = loads PTX "Register ptx_in" n++ (constraint ~ /=/ ? "{}" : " = " PTX "held" value) "; "
        from = at
    }
    return at
}

# A host's assembly stays: its first word is a directive, or has no dot.
function rewritePtx(    at, n, ptx, end) {
    PTX = OURS "ptx::"
    NO_DIFFERENCE = "rn|approx|full|ftz|lo|sync|aligned|to|global|shared(::cta)?|ca|cg|cs|cv|lu|nc|wb|wt|" \
        "L[12]::(evict_[a-z]+|no_allocate|[0-9]+B)|cta|gpu|gl|v[24]|x[124]|m8n8|row|col"
    for (at = 1; at = find("(__asm__|asm)[ a-z_]*[(]" GAP "[:)]", at); at += n) {
        n = RLENGTH - 1
        ptx = stringsIn(substr(text, at, n))
        if (ptx !~ /^([ \t{]|\\[nt])*([.]reg|[a-z][a-z0-9]*[.][a-z]).*;/ || !(end = readOperands(at + n))) continue
        n = replace(at, end - at + 1, "do { " loads statementsOf(ptx) stores "} while (0)") - at
    }
}
