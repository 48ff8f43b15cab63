# A game for tests: player i weighs i + 1, and a coalition is worth its weight squared, so player
# i's value is its weight times the total. Each coalition is logged to `calls`. If `hook.sh` exists
# it runs before each utility is added to the answer; `n` counts this process's coalitions.
n=0
while read -r line; do
    rest=${line#*\[} answer=
    while [ "$rest" != "${rest#*\[}" ]; do
        rest=${rest#*\[}
        members=${rest%%]*} weight=0 n=$((n + 1)) IFS=,
        for player in $members; do weight=$((weight + player + 1)); done
        utility=$((weight * weight))
        echo "[$members]" >>calls
        if [ -f hook.sh ]; then . ./hook.sh; fi
        answer=$answer${answer:+,}$utility
    done
    echo "{\"utilities\": [$answer]}"
done
