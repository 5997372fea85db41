use atoll_fuzz::{Dice, height, nested, run};
use atoll_proto::{Bundle, BundleError, Digest, Draft};
use serde_json::{Value, json};

fn sealed(json: &[u8]) -> Bundle {
    Bundle::verify(Digest::of(json), zstd::bulk::compress(json, 1).unwrap().into()).unwrap()
}

fn objects(dice: &mut Dice) -> Vec<Value> {
    dice.some(3, |dice| dice.json(3))
}

#[test]
fn whatever_can_be_packed_can_be_unpacked() {
    run(
        1000,
        |dice| {
            let depth = dice.pick(&[0, 0, 0, 100, 122, 124, 125, 126, 200]);
            (vec![nested(depth, objects(dice).into())], dice.one_in(2).then(|| json!({"a": dice.json(2)})))
        },
        |(objects, conduct)| match Draft::new(objects, conduct.clone()).and_then(|draft| draft.pack()) {
            Ok(bundle) => {
                assert_eq!(bundle.unpack().unwrap(), (objects.clone(), conduct.clone()));
                true
            }
            Err(error) => {
                assert!(height(&objects[0]) >= 125 && error.to_string().contains("nested"), "{error}");
                false
            }
        },
    );
}

#[test]
fn damaged_compression_gives_the_same_objects_or_none() {
    run(
        3000,
        |dice| {
            let objects = objects(dice);
            let bundle = Bundle::pack(objects.clone()).unwrap();
            (objects, bundle.digest(), dice.damage_bytes(bundle.packed()))
        },
        |(objects, digest, packed)| {
            let taken = Bundle::verify(*digest, packed.clone().into());
            taken.map(|bundle| assert_eq!(bundle.objects::<Value>().unwrap(), *objects)).is_ok()
        },
    );
}

#[test]
fn a_damaged_document_with_a_true_digest_is_objects_or_a_recipe_or_refused() {
    run(
        3000,
        |dice| {
            let document = match dice.below(3) {
                0 => json!({"format": 1, "objects": objects(dice)}),
                1 => json!({"format": 2, "objects": objects(dice), "conduct": dice.json(2)}),
                _ => json!({"format": 3, "recipe": dice.json(3)}),
            };
            let text = dice.damage_json(document).to_string();
            dice.damage_text(&text)
        },
        |text| {
            let bundle = sealed(text.as_bytes());
            let (objects, recipe) = (bundle.objects::<Value>().ok(), bundle.recipe::<Value>().ok().flatten());
            assert!(objects.is_none() || recipe.is_none());
            if let Ok(document @ Value::Object(_)) = serde_json::from_str(text) {
                assert!(objects.as_ref().is_none_or(|objects| document["objects"].as_array() == Some(objects)));
                assert!(recipe.as_ref().is_none_or(|recipe| document["recipe"] == *recipe));
            }
            objects.is_some() || recipe.is_some()
        },
    );
}

#[test]
fn a_few_bytes_cannot_stand_for_gigabytes_of_values() {
    let mappings = r#"{"":0},"#.repeat(1_000_000);
    let objects = sealed(format!(r#"{{"format":1,"objects":[{mappings}0]}}"#).as_bytes());
    assert!(objects.packed().len() < 2000);
    let recipe = sealed(format!(r#"{{"format":3,"recipe":[{mappings}0]}}"#).as_bytes());
    for error in [objects.objects::<Value>().err(), recipe.recipe::<Value>().err()] {
        assert!(error.unwrap().to_string().contains("more than 10000000 values"));
    }
}

#[test]
fn brackets_in_text_count_as_no_values() {
    let objects = vec![json!(["\\", "\"", "{[".repeat(200)])];
    assert_eq!(Bundle::pack(objects.clone()).unwrap().objects::<Value>().unwrap(), objects);
}

#[test]
fn a_frame_that_declares_a_huge_size_or_window_is_refused() {
    let (magic, empty_block) = ([0x28, 0xb5, 0x2f, 0xfd], [1, 0, 0]);
    for header in [&[0xe0, 0, 0, 0, 0, 0, 1, 0, 0][..], &[0, 0xa8]] {
        let frame = [&magic[..], header, &empty_block].concat();
        assert!(matches!(Bundle::verify(Digest::of(b""), frame.into()), Err(BundleError::Compression(_))));
    }
}
