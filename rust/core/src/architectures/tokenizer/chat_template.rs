//! The chat templates. Files of their own take the place of those in tokenizer_config.json.

use std::collections::BTreeMap;

use super::Files;
use crate::architectures::fields::{Fields, required, text};
use crate::catalog::{Metadata, Value};
use crate::error::{Error, Result};

const DEFAULT: &str = "default";

pub(super) fn add(files: &Files, settings: Fields, metadata: &mut Metadata) -> Result<()> {
    let mut templates = in_files(files)?;
    if templates.is_empty() {
        templates = in_settings(settings).map_err(files.blame("tokenizer_config.json"))?;
    }
    if templates.is_empty() {
        let file = files.json("chat_template.json")?.unwrap_or_default();
        templates = in_settings(Fields(&file)).map_err(files.blame("chat_template.json"))?;
    }
    let mut names = Vec::new();
    for (name, template) in templates {
        if name == DEFAULT {
            metadata.insert("tokenizer.chat_template".into(), text(template));
        } else {
            let name = name.replace(|next: char| !next.is_ascii_alphanumeric(), "_");
            metadata.insert(format!("tokenizer.chat_template.{name}"), text(template));
            names.push(text(name));
        }
    }
    if !names.is_empty() {
        metadata.insert("tokenizer.chat_templates".into(), Value::Array(names.into()));
    }
    Ok(())
}

fn in_files(files: &Files) -> Result<BTreeMap<String, String>> {
    let mut templates = BTreeMap::new();
    for path in files.0.keys() {
        let additional =
            path.strip_prefix("additional_chat_templates/").and_then(|name| name.strip_suffix(".jinja"));
        if let Some(name) = additional.or((path == "chat_template.jinja").then_some(DEFAULT)) {
            let template = files.read(path, |bytes| {
                String::from_utf8(bytes).map_err(|_| Error::malformed("it is not UTF-8"))
            })?;
            // Python reads the file as text, which does the same.
            templates.extend(template.map(|template| (name.to_owned(), template.replace("\r\n", "\n"))));
        }
    }
    Ok(templates)
}

fn in_settings(settings: Fields) -> Result<BTreeMap<String, String>> {
    if let Some(Value::String(template)) = settings.get("chat_template") {
        return Ok([(DEFAULT.to_owned(), template.clone())].into());
    }
    let named = |entry: Value| {
        let member = |key| required(key, Fields::of(&entry).text(key)?).map(str::to_owned);
        Ok((member("name")?, member("template")?))
    };
    settings.list("chat_template")?.map(named).collect()
}
