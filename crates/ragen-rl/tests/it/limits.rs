//! Input past a limit is refused before it takes memory.

use test_support::assert_refuses_in_little_memory;

use crate::{Desk, QUICK};

#[test]
fn a_run_past_a_limit_is_refused() {
    let desk = Desk::new();
    desk.write("wide.xsb", format!("{0}\n#@$.#\n{0}\n", "#".repeat(20 << 20)));
    desk.write("tall.xsb", format!("#####\n#@$.#\n{}", "#####\n".repeat(4 << 20)));
    desk.write("model/config.json", "");
    std::fs::File::create(desk.path("model/config.json")).unwrap().set_len(1 << 40).unwrap();
    for (arguments, cause) in [
        ("env.sokoban.levels=wide.xsb", "200"),
        ("env.sokoban.levels=tall.xsb", "200"),
        ("env.sokoban.size=4000000000", "size"),
        ("env.frozenlake.size=4000000000", "size"),
        ("env.countdown.numbers=4000000000", "numbers"),
        ("rollout.group_size=4000000000", "rollout.group_size"),
        ("prompt.reply_tokens=4000000000", "prompt.reply_tokens"),
        ("validation.episodes=4000000000", "validation.episodes"),
        ("scratch.width=16384 scratch.heads=64 scratch.layers=100", "smaller model"),
        ("model=./model", "limit of 256 MiB"),
    ] {
        assert_refuses_in_little_memory(&desk.command(&format!("{QUICK} {arguments}")), cause);
    }
}
