use std::collections::HashSet;
use std::path::Path;

use envs::{Error, SokobanSettings, Spec, Step, Task};
use proptest::prelude::*;

use crate::{build, data, follow_solver, room, train, validate, with_file};

fn from_paths(levels: Option<&Path>, held: Option<&Path>) -> Result<Box<dyn Task>, Error> {
    let mut settings = SokobanSettings::default();
    settings.levels = levels.map(Into::into);
    settings.validation_levels = held.map(Into::into);
    Spec::Sokoban(settings).build()
}

fn from_texts(levels: Option<&str>, held: Option<&str>) -> Result<Box<dyn Task>, Error> {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path
    };
    let levels = levels.map(|text| write("levels.xsb", text));
    from_paths(levels.as_deref(), held.map(|text| write("held.xsb", text)).as_deref())
}

/// Generated levels, written as XSB.
fn collection(seeds: std::ops::Range<u64>) -> String {
    let task = build("kind = 'sokoban'").unwrap();
    let grids: String = seeds.map(|seed| train(&*task, seed).observation() + "\n\n").collect();
    grids.replace('O', ".").replace('X', "$").replace('P', "@")
}

#[test]
fn a_level_reads_the_same_however_it_was_saved() {
    let files = [
        "####\n# .#\n#  ###\n#*@$ #\n######",
        "\u{feff}; 1\r\n\r\n####\r\n# .#\r\n#  ###\r\n#*@$ #\r\n######\r\nTitle: One\r\n",
        "# My levels\n'First'\n####--\n#-.#--\n#__###\n#*@$-#  ; here\n######\nAuthor: #1 fan",
        "  ####  \n  # .#\t\n  #  ###\n  #*@$ #\n  ######\n\n\n",
    ];
    for text in files {
        let env = train(&*from_texts(Some(text), None).unwrap(), 0);
        assert_eq!(env.observation(), "######\n#_O###\n#__###\n#√PX_#\n######", "{text:?}");
    }
}

#[test]
fn a_level_that_cannot_be_played_is_named_by_file_and_line() {
    let cases = [
        ("#####\n# $.#\n#####", 6, "no player"),
        ("#####\n#@$.#\n#@  #\n#####", 8, "second player"),
        ("######\n#@$$.#\n######", 6, "has 2 and 1"),
        ("#####\n#@$.#\n#    \n#####", 8, "walk out"),
        ("#####\n#@$.#\n# x #\n#####", 8, "'x' is not"),
        ("######\n#@$#.#\n######", 7, "walled off"),
        ("####\n#@*#\n####", 6, "already solved"),
        (&"#".repeat(201), 6, "limit is 200"),
    ];
    for (level, line, expected) in cases {
        let text = format!("; fine\n#####\n#@$.#\n#####\n\n{level}");
        let error = from_texts(Some(&text), None).err().unwrap().to_string();
        let named = error.contains(&format!("levels.xsb, line {line}:"));
        assert!(named && error.contains(expected), "{error}");
    }
    assert!(from_texts(Some("; empty"), None).err().unwrap().to_string().contains("no level"));
}

#[test]
fn rewards_follow_the_boxes_and_the_solver_follows_the_play() {
    let text = "#######\n#@$.  #\n# $ . #\n#     #\n#######";
    let mut env = train(&*from_texts(Some(text), None).unwrap(), 0);
    assert!(env.best_action().is_some());
    assert_eq!(env.step("Up").unwrap(), Step::running(-0.1, false));
    assert_eq!(env.step("sideways").unwrap(), Step::running(0.0, false));
    assert_eq!(env.step("right").unwrap(), Step::running(0.9, true));
    assert_eq!(env.step("Right").unwrap(), Step::running(-1.1, true));
    assert!(env.observation().starts_with("#######\n#__SX_#"));
    assert!(follow_solver(&mut *env).is_some());
    assert_eq!(env.best_action(), None);
    assert_eq!(env.step("Left").unwrap().reward, 0.0);
}

#[test]
fn the_coordinate_view_lists_things_before_the_grid() {
    let view =
        |path: &Path| build(&format!("kind = 'sokoban'\ncoordinates = true\nlevels = {path:?}"));
    let env = train(&*with_file("a.xsb", "######\n#*@$.#\n######", view).unwrap(), 0);
    let lists = "Player: (1, 2)\nBoxes: (1, 1), (1, 3)\nTargets: (1, 1), (1, 4)";
    assert_eq!(env.observation(), format!("{lists}\n######\n#√PXO#\n######"));
    assert!(env.instructions().ends_with("counted from 0 at the top left."));
}

#[test]
fn files_are_split_by_room() {
    let (first, second) = (collection(0..60), collection(40..80));
    // Larger rooms, since those above were drawn from the training side of the split.
    let mixed = first.replace("######\n\n", "######\n######\n\n");
    let cases = [(Some(&mixed), None), (Some(&first), Some(&second)), (None, Some(&second))];
    for (levels, held) in cases {
        let task = from_texts(levels.map(|s| &**s), held.map(|s| &**s)).unwrap();
        let rooms: HashSet<_> = (0..100).map(|index| room(&*validate(&*task, index))).collect();
        assert!((0..500).all(|seed| !rooms.contains(&room(&*train(&*task, seed)))));
        let is_cut = task.caveat(2).map(|caveat| caveat.contains("only the first 2 of the"));
        assert_eq!(is_cut, held.map(|_| true));
        assert!(task.caveat(100).unwrap().contains("repeat"));
    }
}

#[test]
fn a_validation_file_does_not_release_the_rooms_that_other_tables_hold_out() {
    let task = from_texts(None, Some(&collection(0..2))).unwrap();
    let other = build("kind = 'sokoban'\nsearch_depth = 30").unwrap();
    let rooms: HashSet<_> = (0..500).map(|index| room(&*validate(&*other, index))).collect();
    assert!((0..2000).all(|seed| !rooms.contains(&room(&*train(&*task, seed)))));
}

#[test]
fn a_file_s_room_is_held_out_however_it_is_padded() {
    let plain = collection(0..20);
    let pad = |line: &str| if line.is_empty() { "\n".into() } else { format!("#{line}\n") };
    let padded: String = plain.lines().map(pad).collect();
    let usual = build("kind = 'sokoban'").unwrap();
    let rooms: HashSet<_> = (0..20).map(|seed| room(&*train(&*usual, seed))).collect();
    for levels in [None, Some(collection(0..40))] {
        let task = from_texts(levels.as_deref(), Some(&padded)).unwrap();
        assert!((0..200).all(|seed| !rooms.contains(&room(&*train(&*task, seed)))));
    }
}

#[test]
fn a_file_too_small_to_split_says_so() {
    let task = from_texts(Some(&collection(0..1)), None).unwrap();
    assert!(task.caveat(1).unwrap().contains("training also uses"));
}

const LEVELS: [&str; 2] = [
    "; 1\n\n####\n# .#\n#  ###\n#*@$ #\n######\nTitle: One\n",
    "'Two'\n-#####\n##+$_#  ; here\n#-$.-#\n######\n\n#####\n#@$.#\n#####",
];

proptest! {
    #[test]
    fn fuzz_levels(text in test_support::mutated(&LEVELS)) {
        match from_texts(Some(&text), None) {
            Ok(task) => {
                let mut env = train(&*task, 0);
                let before = room(&*env);
                for action in ["Up", "Left", "Left", "Down", "Right", "Right", "Right"] {
                    env.step(action).unwrap();
                }
                prop_assert_eq!(room(&*env), before);
            }
            Err(error) => prop_assert!(error.to_string().contains("levels.xsb"), "{error}"),
        }
    }

    #[test]
    fn any_grid_is_refused_or_playable(
        text in "( ?#{4,6}\n)( ?[# ][ $.#]{0,2}[@ ][ $.*]{1,2}#?\n){1,2}( ?#{4,7}\n)",
        moves in prop::collection::vec("Up|Down|Left|Right", 20),
    ) {
        if let Ok(task) = from_texts(Some(&text), None) {
            let mut env = train(&*task, 0);
            let before = room(&*env);
            for action in moves {
                env.best_action();
                env.step(&action).unwrap();
            }
            prop_assert_eq!(room(&*env), before);
        }
    }
}

#[test]
#[ignore = "needs the Boxoban and Microban files"]
fn published_collections_load_whole() {
    let files = [
        ("boxoban/unfiltered/train/000.txt", 1000),
        ("boxoban/unfiltered/test/000.txt", 1000),
        ("boxoban/medium/valid/000.txt", 1000),
        ("boxoban/hard/000.txt", 1000),
        ("microban/microban_155.xsb", 155),
        ("microban/microban_II_135.xsb", 135),
    ];
    for (file, count) in files {
        let task = from_paths(None, Some(&data(file))).unwrap();
        assert!(task.caveat(count).is_none() && task.caveat(count + 1).is_some(), "{file}");
    }
}

#[test]
#[ignore = "needs the Boxoban files"]
fn the_solver_solves_boxoban() {
    let task = from_paths(None, Some(&data("boxoban/unfiltered/test/000.txt"))).unwrap();
    let solved = (0..1000).filter_map(|index| follow_solver(&mut *validate(&*task, index))).count();
    println!("solved {solved} of 1000");
    assert!(solved >= 990, "{solved}");
}
