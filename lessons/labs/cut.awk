# awk -v file=FILE -f cut.awk stubs.txt FILE
#
# Prints FILE with a stub for each part between `// lab: NAME` and `// lab: end`. The parts must be
# those that stubs.txt lists, in its order, or a solution could slip into a student's copy.

function refuse(why) {
    printf "lab: %s%s\n", file, why >"/dev/stderr"
    refused = 1
    exit 1
}

{ sub(/\r$/, "") }

NR == FNR && /^== / {
    own = $2 == file
    if (own) { name[++parts] = $3; planted[parts] = $4 == "planted" }
    next
}
NR == FNR {
    if (own) stub[parts] = stub[parts] $0 "\n"
    next
}

/\/\/ lab:/ {
    expected = inside ? "end" : name[done + 1]
    if (NF != 3 || $3 != expected)
        refuse(":" FNR ": expected " (expected == "" ? "no more markers" : "`// lab: " expected "`") \
               ", as lessons/labs/stubs.txt has it")
    if (!inside) ++done
    if (!planted[done]) print
    if (inside = !inside) printf "%s", stub[done]
    next
}

!inside { print }

END {
    if (refused) exit 1
    if (inside || done < parts) refuse(": the marker `// lab: " (inside ? "end" : name[done + 1]) "` is missing")
}
