use envs::Spec;
use proptest::prelude::*;

use crate::{build, train};

#[test]
fn every_kind_builds_from_its_defaults_and_survives_a_round_trip() {
    for kind in Spec::KINDS {
        let spec: Spec = toml::from_str(&format!("kind = '{kind}'")).unwrap();
        assert_eq!(toml::from_str::<Spec>(&toml::to_string(&spec).unwrap()).unwrap(), spec);
        assert!(train(&*spec.build().unwrap(), 0).has_solver());
    }
}

#[test]
fn a_table_that_does_not_parse_says_where() {
    let cases = [
        ("kind = 'sokoban'\nboxs = 2", "unknown field `boxs`"),
        ("kind = 'sokoban'\nboxes = 'two'", "in `boxes`"),
        ("kind = 'chess'", "unknown variant `chess`"),
    ];
    for (table, expected) in cases {
        let error = toml::from_str::<Spec>(table).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn an_unusable_setting_is_named() {
    let cases = [
        ("bandit", "safe = ''", "`safe`"),
        ("bandit", "risky = 'a || b'", "`risky`"),
        ("bandit", "risky = 'PHOENIX'", "two names"),
        ("bandit", "safe_reward = nan", "`safe_reward`"),
        ("bandit", "risky_chance = 1.5", "`risky_chance`"),
        ("sokoban", "size = 4", "from 5 to 16"),
        ("sokoban", "boxes = 0", "from 1 to 8"),
        ("sokoban", "symbols = '#_OXXPS'", "seven different"),
        ("sokoban", "size = 5\nboxes = 8", "fewer boxes"),
        ("sokoban", "levels = 'absent.xsb'", "absent.xsb"),
    ];
    for (kind, setting, expected) in cases {
        let error = build(&format!("kind = '{kind}'\n{setting}")).err().unwrap().to_string();
        assert!(error.contains(expected), "{setting}: {error}");
    }
}

proptest! {
    #[test]
    fn one_seed_gives_one_episode_whatever_is_said(
        kind in prop::sample::select(Spec::KINDS),
        seed: u64,
        texts in prop::collection::vec("Up|down|LEFT|Right|Dragon|(?s).{0,40}", 0..30),
    ) {
        let play = || {
            let mut env = train(&*build(&format!("kind = '{kind}'")).unwrap(), seed);
            let turn = |text: &String| (env.check(text), env.step(text).unwrap(), env.observation());
            texts.iter().map(turn).collect::<Vec<_>>()
        };
        prop_assert_eq!(play(), play());
    }
}
