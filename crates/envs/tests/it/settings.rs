use envs::Spec;

use crate::{build, kinds_with_defaults, train};

#[test]
fn every_kind_builds_from_its_defaults_and_survives_a_round_trip() {
    for kind in kinds_with_defaults() {
        let spec: Spec = toml::from_str(&format!("kind = '{kind}'")).unwrap();
        assert_eq!(toml::from_str::<Spec>(&toml::to_string(&spec).unwrap()).unwrap(), spec);
        assert_eq!(train(&*spec.build().unwrap(), 0).has_solver(), kind != "game2048");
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
        ("sokoban", "symbols = '#_OXXPS'", "7 different"),
        ("sokoban", "size = 5\nboxes = 8", "fewer boxes"),
        ("frozenlake", "grip = nan", "`grip`"),
        ("frozenlake", "size = 1", "from 2 to 16"),
        ("webshop", "goals = 'goals.json'", "set `data`"),
        ("countdown", "numbers = 7", "from 2 to 6"),
        ("sudoku", "size = 5", "4, 6 or 9"),
        ("sudoku", "size = 4\nblanks = 12", "from 1 to 11"),
        ("sokoban", "levels = 'absent.xsb'", "absent.xsb"),
    ];
    for (kind, setting, expected) in cases {
        let error = build(&format!("kind = '{kind}'\n{setting}")).err().unwrap().to_string();
        assert!(error.contains(expected), "{setting}: {error}");
    }
}
