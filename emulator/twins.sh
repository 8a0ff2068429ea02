# The part of emulator/compile for TENSORF_OPTIMISE=1, which compiles a file twice.
#
#     plain     -O2: the host's code, and the kernels for blocks that are not checked
#     checked   -O0 with the sanitizers' calls: only its kernels ever run
#
# The two become one object. In it the checked form of a function f is f.checked, each variable
# exists once, and a table leads launch.cpp from f to f.checked.

# What is defined in an object, as "name binding kind size alignment".
symbolsOf() {
    readelf -sSW "$1" | sed 's/\[ */[/' | awk '
        /^ *\[[0-9]+\] / { n = $1; gsub(/[][]/, "", n); section[n] = $2; alignment[n] = $NF }
        /^ *[0-9]+: / && $(NF - 1) in section {
            home = section[$(NF - 1)]
            if ($4 == "FUNC") print $NF, $5, "function"
            if ($4 == "TLS" && /B6shared/) print $NF, $5, "shared"
            if ($4 == "OBJECT" && home ~ /^\.(bss|data)/ && home !~ /^\.data\.rel\.ro|DW\.ref/)
                print $NF, $5, "variable", $3, alignment[$(NF - 1)], home }'
}

# Where __CUDA_ARCH__ gives the host other code, the plain form is the host's alone. Its kernels
# would be wrong, so a 0 in the table `always_checked` keeps them from running.
compilePlain() {
    cp "$object.ii" "$work/plain.ii"
    if [ -n "${TENSORF_HOST_DIFFERS:-}" ]; then
        set -- "$@" -U__CUDA_ARCH__
        joinIncludes "$work/plain.ii" "$@"
    fi
    # Each core has shared variables of its own. The device's variables get pages of their own,
    # and a larger alignment tells the constant ones.
    sed -i -E -e 's/^#define __shared__ .*/#define __shared__ static thread_local __attribute__((aligned(128)))/' \
        -e 's/^#define __managed__ /&__attribute__((used)) /' \
        -e 's/^#define TENSORF_VARIABLE.*/#define TENSORF_VARIABLE(c) __attribute__((used, aligned(65536 << c)))/' \
        "$work/plain.ii"
    # The results must be those of the checked form, and each call must keep its line.
    set -- "$@" -O2 -w -fno-sanitize=all -fno-strict-aliasing -ffp-contract=off -fno-builtin-printf \
        -fno-semantic-interposition -fno-optimize-sibling-calls ${TENSORF_LENIENT:-}
    if [ "$join" = -frewrite-includes ]; then
        set -- "$@" -mllvm -enable-tail-merge=0 -x c++
    else
        set -- "$@" -felide-constructors -fno-crossjumping -fno-tree-tail-merge -fno-ipa-icf \
            -fpreprocessed -fdirectives-only
    fi
    "$compiler" "$@" -c "$work/plain.ii" -o "$work/plain.o"
    symbolsOf "$work/plain.o" >"$work/plain"
    # The assembler would bind a static variable's uses at once, to the checked form's own copy.
    awk '$2 == "LOCAL" && $3 == "variable" { print "asm(\".weak " $1 "\");" }' "$work/plain" >>"$object.ii"
}

# Each core gets checked shared variables of its own too. But one with a constructor would run that
# once on each core, and dozens would fill each thread's stack. Those blocks stay on one core.
compileForCores() {
    sed -i 's/^#define __shared__ static/& thread_local/' "$object.ii"
    compileChecked "$@"
    readelf -sW "$object.tmp" | awk '$4 == "TLS" && /_ZGV.*B6shared|__tls_guard/ { exit 1 }
        $4 == "TLS" && /B6shared/ && ++count > 24 { exit 1 }' && return
    sed -i 's/^\(#define __shared__ static\) thread_local/\1/' "$object.ii"
    compileChecked "$@" -w
}

# The checked functions that make a volatile access, or may call one that does, as lines of symbolsOf.
functionsWithVolatile() {
    nm -u "$object" | grep -q '__tsan_.*volatile' || return 0
    objdump -dr "$object" | awk '
        function mark(name,    all, i) {
            if (marked[name]++) return
            print name, "-", "volatile"
            for (i = split(callers[name], all); i > 0; --i) mark(all[i])
        }
        /^[0-9a-f]+ <.*>:$/ { own = substr($2, 2, length($2) - 3); next }
        /\t(call +[*]|blr)/ && own !~ /7tensorf/ { callers["__tsan_any_volatile"] = callers["__tsan_any_volatile"] " " own }
        match($NF, /[A-Za-z_][A-Za-z_0-9]*/) && / R_|\tR_|>$/ {
            callers[substr($NF, RSTART, RLENGTH)] = callers[substr($NF, RSTART, RLENGTH)] " " own }
        END { for (name in callers) if (name ~ /^__tsan_.*volatile/) first[name]; for (name in first) mark(name) }'
}

# Writes the options for objcopy, and the tables as a C file.
planTwins() {
    { functionsWithVolatile; symbolsOf "$object.tmp"; } >"$work/checked"
    { nm -uP "$object"; readelf -rW "$object"; } | awk '$2 == "U" { undefined[$1] }
        $3 ~ /PLT|CALL/ && $5 in undefined && $5 !~ /^(__|emulated_|_ZN?K?(S|7tensorf))/ && !seen[$5]++ {
            print $5, "GLOBAL", "call" }' >>"$work/checked"
    awk -v work="$work" -v slow="${TENSORF_HOST_DIFFERS:+0, }" '
        function option(file, text) { print text >(work "/" file ".options") }
        function declared(name) { print "void f" ++n "(void) __asm__(\"" name "\");"; return "f" n }
        function reach(name) {
            if (plain[name] != "LOCAL") return
            option("plain", "--globalize-symbol=" name); option("whole", "--localize-symbol=" name)
        }
        BEGIN { option("plain", ""); option("whole", "-L twins -L variables -L both -L slow -L shared.end"); option("checked", ""); option("kept", "-G twins") }
        FILENAME ~ /plain$/ {
            plain[$1] = $2
            if ($3 != "variable") next
            reach($1); option("kept", "-G " $1 " --weaken-symbol=" $1)
            if ($5 < 65536 || $2 == "WEAK") { both = both declared($1) ", (void*)" $4 "L, "; next }
            option("whole", "-L " $1 ".end")  # without a symbol, ld would drop the padding
            print "__asm__(\".pushsection " $6 "; .balign 65536; .globl " $1 ".end; " $1 ".end: .popsection\");"
            variables = variables declared($1) ", (void*)((" $4 "L + 65535) & -65536), (void*)" ($5 > 65536) ", "
            next
        }
        $3 == "volatile" { volatile[$1]; next }
        $3 == "shared" {
            if (!padded++) print "__asm__(\".pushsection .tbss.shared_memory; .balign 65536; .globl shared.end; shared.end: .popsection\");"
            next
        }
        $3 == "variable" || $1 ~ /\./ { next }
        $3 == "call" || $2 == "GLOBAL" || ($1 in plain && $1 ~ /^_Z/) {
            option("checked", "--redefine-sym " $1 "=" $1 ".checked")
            f = declared($1); g = declared($1 ".checked")
            # Any number of files may define a template, such as a kernel that another one launches.
            template = $2 != "LOCAL" && $1 ~ /^_ZN?[0-9].*I.*Ev/
            if (template) option("kept", "--weaken-symbol=" $1 ".checked")
            # Another file may have a checked form of what this one calls. If none has, this stands in.
            if ($3 == "call" && !template) print "__attribute__((weak)) void " g "(void) { " f "(); }"
            if ($3 == "call") next
            option("checked", "--globalize-symbol=" $1 ".checked"); option("kept", "-G " $1 ".checked")
            if (!template && $2 != "GLOBAL") option("whole", "--localize-symbol=" $1 ".checked")
            reach($1); twins = twins f ", " g ", "
            if ($1 in volatile) slow = slow f ", "
        }
        END {
            print "__attribute__((section(\"kernel_twins\"))) void* twins[] = {" twins "};"
            print "__attribute__((section(\"device_variables\"))) void* variables[] = {" variables "};"
            print "__attribute__((section(\"of_both_sides\"))) void* both[] = {" both "};"
            print "__attribute__((section(\"always_checked\"))) void* slow[] = {" slow "};"
        }' "$work/plain" "$work/checked" >"$work/tables.c"
}

joinTwins() {
    planTwins
    "$compiler" -x c -O2 -w -fPIC -fno-builtin -c "$work/tables.c" -o "$work/tables.o"
    objcopy $library @"$work/plain.options" "$work/plain.o"
    # Static objects are constructed once, by the plain form.
    objcopy --remove-section='*.init_array*' --remove-section='*.fini_array*' \
        @"$work/checked.options" "$object"
    objcopy @"$work/kept.options" "$object"
    ld -r --gc-sections --gc-keep-exported --wrap=malloc --wrap=_Znwm --wrap=_Znam \
        "$work/plain.o" "$object" "$work/tables.o" -o "$work/whole.o"
    # The gaps between shared variables stay. Their alignment would make ld leave holes in the program.
    readelf -SW "$work/whole.o" | awk '$NF > 1024 && match($0, / \.t(bss|data)[^ ]* /) {
        print "--set-section-alignment" substr($0, RSTART, RLENGTH - 1) "=1024" }' >>"$work/whole.options"
    objcopy @"$work/whole.options" "$work/whole.o" "$object"
}
