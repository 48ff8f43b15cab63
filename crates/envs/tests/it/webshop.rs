use std::collections::HashSet;

use envs::{Env, Error, Instance, Seed, Step, Task};

use crate::{build, data, follow_solver, train, validate, with_file};

const CATALOGUE: &str = r#"
{"id": "A1", "title": "Trail Rain Jacket", "price": 985, "description": "Packs small.", "features": ["Taped seams"], "reviews": ["Kept me dry."], "attributes": ["waterproof"], "options": {"Color": ["Navy Blue"], "Size": ["Large"]}, "instruction": "Find me waterproof, hooded jackets", "instruction_attributes": ["waterproof", "hooded"]}
{"id": "A2", "title": "City Rain Jacket, hooded", "price": 30, "options": {"color": ["blue", "red"], "trim": ["red", "large"]}}
{"id": "A3", "title": "Waterproof hooded tent", "price": 20}
"#;

fn from_text(name: &str, text: &str, settings: &str) -> Result<Box<dyn Task>, Error> {
    with_file(name, text, |path| build(&format!("kind = 'webshop'\ndata = {path:?}\n{settings}")))
}

/// Takes actions separated by semicolons, each of which must do something. Gives the last step.
fn shop(env: &mut dyn Env, actions: &str) -> Step {
    let steps: Vec<_> = actions.split(';').map(|action| env.step(action).unwrap()).collect();
    assert!(steps.iter().all(|step| step.effective), "{actions}: {steps:?}");
    steps[steps.len() - 1]
}

fn instruction(env: &dyn Env) -> String {
    env.observation().split(" [SEP] ").nth(1).unwrap().into()
}

#[test]
fn pages_show_their_text_and_their_actions() {
    let mut env = train(&*from_text("shop.jsonl", CATALOGUE, "").unwrap(), 0);
    let goal = "Find me waterproof, hooded jackets with color: navy blue, and size: large";
    assert_eq!(
        env.observation(),
        format!("Instruction: [SEP] {goal} [SEP] Search\nActions: search[words]")
    );
    assert_eq!(env.choices(), None);
    let pages = [
        (
            "search[trails]",
            "Page 1 (Total results: 1) [SEP] A1 [SEP] Trail Rain Jacket [SEP] $985.00\nActions: click[back to search], click[a1]",
        ),
        (
            "Click[ A1 ];click[Large]",
            "color [SEP] navy blue [SEP] size (chosen: large) [SEP] large [SEP] Trail",
        ),
        ("click[description]", "Packs small."),
        ("click[< prev];click[features]", "Taped seams"),
        ("click[< prev];click[reviews]", "Kept me dry."),
        ("click[< prev]", "size (chosen: large)"),
        ("click[< prev];click[a1]", "size [SEP] large"),
        (
            "search[city];click[a2]",
            "click[blue], click[color: red], click[trim: red], click[large]",
        ),
        ("click[back to search];search[the zebra]", "Total results: 0"),
    ];
    for (actions, expected) in pages {
        shop(&mut *env, actions);
        assert!(env.observation().contains(expected), "{actions}: {}", env.observation());
    }
    for action in ["click[a1]", "click[buy now]", "click[next >]", "search[]", "buy", "click[a1"] {
        assert_eq!(env.step(action).unwrap(), Step::running(0.0, false), "{action}");
    }
    assert_eq!(follow_solver(&mut *env), Some((5, 1.0)));
}

#[test]
fn a_purchase_earns_its_share_of_the_goal_and_only_all_of_it_succeeds() {
    // The goal has two attributes, two options and a price, which has no cap at 985 dollars.
    let cases = [
        ("search[jacket];click[a1];click[large];click[navy blue]", 1.0),
        ("search[jacket];click[a1];click[large]", 0.8),
        ("search[jacket];click[a2];click[blue];click[large]", 0.8),
        ("search[jacket];click[a2];click[color: red]", 0.4),
        ("search[tent];click[a3]", 0.0),
    ];
    let tasks =
        ["", "all_or_nothing = true"].map(|s| from_text("shop.jsonl", CATALOGUE, s).unwrap());
    for (actions, reward) in cases {
        let steps = tasks
            .each_ref()
            .map(|task| shop(&mut *train(&**task, 0), &format!("{actions};click[buy now]")));
        let success = reward == 1.0;
        assert_eq!(
            steps,
            [Step::ended(reward, success), Step::ended(success.into(), success)],
            "{actions}"
        );
    }
}

#[test]
fn a_price_above_the_cap_costs_its_share() {
    let table = "ID;Title;Price;Query;Attributes\n1;Green tea;12,50;teas;organic\n2;Organic green tea;60,00;teas;\n";
    let task = from_text("shop.csv", table, "").unwrap();
    assert!(task.caveat(1).unwrap().contains("made from its attributes"));
    let mut env = train(&*task, 0);
    let goals = [30, 40, 50]
        .map(|cap| format!("Find me organic teas, and price lower than {cap}.00 dollars"));
    assert!(goals.contains(&instruction(&*env)), "{}", env.observation());
    assert_eq!(shop(&mut *env, "search[tea];click[2];click[buy now]"), Step::ended(0.5, false));
}

#[test]
fn a_catalogue_of_titles_and_prices_asks_for_its_titles() {
    let task = from_text("shop.csv", "id,title,price\n1,Red mug,5\n2,Blue mug,5\n", "").unwrap();
    assert!(task.caveat(1).unwrap().contains("made from its titles"));
    let is_red = instruction(&*train(&*task, 0)).starts_with("Find me red mug, and price");
    for (id, right) in [(1, is_red), (2, !is_red)] {
        let step = shop(&mut *train(&*task, 0), &format!("search[mug];click[{id}];click[buy now]"));
        assert_eq!(step, Step::ended(if right { 1.0 } else { 0.5 }, right));
    }
}

#[test]
fn an_instruction_asks_for_the_attributes_that_it_names() {
    let table = |asked: &str| {
        let header = "id,title,price,attributes,instruction";
        format!("{header}\n1,Desk lamp,5,Cordless,{asked}\n2,Desk lamp,5,,\n")
    };
    let task = from_text("shop.csv", &table("A cordless lamp"), "").unwrap();
    let step = shop(&mut *train(&*task, 0), "search[lamp];click[2];click[buy now]");
    assert_eq!(step, Step::ended(0.5, false));
    let vague = from_text("shop.csv", &table("A lamp"), "").unwrap();
    let warns =
        |task: &dyn Task| task.caveat(1).unwrap().contains("1 of the instructions name none");
    assert!(warns(&*vague) && !warns(&*task));
}

#[test]
fn an_accent_is_found_and_clicked_however_it_was_saved() {
    let record = r#"{"id": "A", "title": "Cre\u0300me", "price": 5, "attributes": ["rich"], "options": {"taste": ["cafe\u0301"]}}"#;
    let mut env = train(&*from_text("shop.jsonl", record, "").unwrap(), 0);
    assert!(shop(&mut *env, "search[crème];click[a];click[café];click[buy now]").success);
}

#[test]
fn results_come_ten_to_a_page_and_fifty_at_most() {
    let row = |id| format!("{id},Plain mug,5,{}\n", if id == 34 { "plain" } else { "" });
    let table = format!("id,title,price,attributes\n{}", (0..60).map(row).collect::<String>());
    let mut env = train(&*from_text("shop.csv", &table, "").unwrap(), 0);
    shop(&mut *env, "search[mugs];click[next >];click[next >];click[next >];click[next >]");
    assert!(env.observation().contains("Page 5 (Total results: 50) [SEP] < prev [SEP] 40 [SEP]"));
    assert_eq!(env.choices().unwrap().len(), 12);
    assert_eq!(follow_solver(&mut *env), Some((3, 1.0)));
}

#[test]
fn webshop_s_scraped_layout_loads_with_its_goals() {
    let scraped = r#"[{"asin": "B01", "name": "Wool Rug", "pricing": "$1,016.99$1,026.99", "small_description": "Soft", "customization_options": {"Size": [{"value": "5/7"}], "Color": null}},
        {"asin": "B02", "name": "Rug pad", "pricing": "", "customization_options": ""}]"#;
    let load = |goals| {
        with_file("goals.json", goals, |path| {
            from_text("items.json", scraped, &format!("goals = {path:?}"))
        })
    };
    let goals = r#"{"B01": {"attributes": ["wool"], "instruction": "Find me wool rugs", "instruction_attributes": ["wool"]}, "B02": {"attributes": []}}"#;
    let mut env = train(&*load(goals).unwrap(), 0);
    assert_eq!(instruction(&*env), "Find me wool rugs with size: 5 | 7");
    shop(&mut *env, "search[rug]");
    assert!(["$1016.99 to $1026.99", "$100.00"].iter().all(|tag| env.observation().contains(tag)));
    assert_eq!(follow_solver(&mut *env), Some((3, 1.0)));
    assert!(load("{}").err().unwrap().to_string().contains("goals.json: no instruction"));
}

#[test]
fn a_bad_product_is_named_by_line() {
    let cases = [
        (r#"{"id": "a1", "title": "Hat", "price": 1}"#, "is taken"),
        (r#"{"id": "B", "title": "Hat"}"#, "`price` is missing"),
        (r#"{"id": "B", "title": "Hat", "price": -1}"#, "the price is -1"),
        (r#"{"id": "B", "title": "Hat", "price": 1, "options": {"size": ["s || m"]}}"#, "`||`"),
    ];
    for (record, expected) in cases {
        let error =
            from_text("shop.jsonl", &format!("{CATALOGUE}{record}"), "").err().unwrap().to_string();
        assert!(error.contains("shop.jsonl, line 5:") && error.contains(expected), "{error}");
    }
}

#[test]
fn the_sample_is_split_by_product_and_can_be_shopped_from_any_page() {
    let task = build("kind = 'webshop'").unwrap();
    let wording = |env: &dyn Env| instruction(env).split(" with ").next().unwrap().to_owned();
    let held: HashSet<_> = (0..300).map(|index| wording(&*validate(&*task, index))).collect();
    for seed in 0..300 {
        let mut env = train(&*task, seed);
        assert!(!held.contains(&wording(&*env)));
        let mut wander =
            |turn| env.step(&env.random_action(Seed::new(seed).at(turn)).unwrap()).unwrap();
        let has_bought = (0..seed % 8).any(|turn| wander(turn).done);
        assert!(has_bought || follow_solver(&mut *env).is_some_and(|(actions, _)| actions <= 9));
    }
    let caveat = task.caveat(8).unwrap();
    assert!(caveat.contains("sample") && !caveat.contains("training"), "{caveat}");
    let by_goal = build("kind = 'webshop'\nhold_out = 'goals'").unwrap();
    assert!(by_goal.caveat(8).unwrap().contains("for products that training asks for"));
}

#[test]
#[ignore = "needs the WebShop catalogue"]
fn a_shopper_who_knows_the_goal_buys_it_within_nine_actions() {
    let (products, goals) =
        (data("webshop/documents.jsonl.gz"), data("webshop/items_ins_v2_1000.json"));
    let task = build(&format!("kind = 'webshop'\ndata = {products:?}\ngoals = {goals:?}")).unwrap();
    assert_eq!(task.caveat(256), None);
    // Enough draws to meet every goal.
    let training = (0..100_000).map(|seed| Instance::Train(Seed::new(seed)));
    let (mut seen, mut bought) = (HashSet::new(), 0);
    for instance in training.chain((0..7000).map(Instance::Validation)) {
        let mut env = task.start(instance, Seed::new(0)).unwrap();
        if seen.insert(instruction(&*env)) {
            bought +=
                usize::from(follow_solver(&mut *env).is_some_and(|(actions, _)| actions <= 9));
        }
    }
    println!("scored 1 on {bought} of {} distinct goals", seen.len());
    assert!(seen.len() > 6800 && bought * 100 >= seen.len() * 95);
}
