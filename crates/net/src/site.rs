//! The cluster's own `*-site.xml` files, which supply what the servers' sections leave out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use landfall_core::error::{Error, Locate, Result};
use roxmltree::{Document, Node, ParsingOptions};

use crate::kerberos::Qop;

/// Hadoop's own limit on `${name}`s in one value.
const MAX_SUBSTITUTIONS: usize = 20;
const MAX_INCLUDE_DEPTH: usize = 8;
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The properties that one kind of client would see.
#[derive(Default)]
pub struct Site(BTreeMap<String, String>);

impl Site {
    /// Hadoop's files, and then those of `own`, from the folder in `variable` or else from Hadoop's.
    pub fn load(variable: &str, own: &[&str]) -> Result<Self> {
        let folder =
            |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(|path| (name, PathBuf::from(path)));
        let installed = folder("HADOOP_HOME").map(|(name, home)| (name, home.join("etc/hadoop")));
        let hadoop = folder("HADOOP_CONF_DIR").or(installed.filter(|(_, path)| path.exists()));
        let mut site = Self::default();
        for (folder, files) in
            [(hadoop.clone(), &["core-site.xml", "hdfs-site.xml"][..]), (folder(variable).or(hadoop), own)]
        {
            let Some((variable, folder)) = folder else { continue };
            folder.read_dir().map_err(Error::setup).at(format_args!("{variable}: {}", folder.display()))?;
            for path in files.iter().map(|file| folder.join(file)).filter(|path| path.exists()) {
                site.read(&path, 0)?;
            }
        }
        Ok(site)
    }

    /// Lays a section's own properties over those of the files.
    pub fn overlay(&mut self, properties: BTreeMap<String, String>) {
        self.0.extend(properties);
    }

    /// Every property that has a value, as `get` gives it.
    pub fn all(&self) -> BTreeMap<String, String> {
        self.0.keys().filter_map(|name| Some((name.clone(), self.get(name)?))).collect()
    }

    fn read(&mut self, path: &Path, depth: usize) -> Result<()> {
        if depth > MAX_INCLUDE_DEPTH {
            return Err(Error::setup(format_args!("includes nest more than {MAX_INCLUDE_DEPTH} deep")));
        }
        let bytes = std::fs::read(path).map_err(Error::setup).at(path.display())?;
        let text = String::from_utf8_lossy(&bytes);
        let document = Document::parse_with_options(&text, ParsingOptions { allow_dtd: true, ..Default::default() });
        let document = document.map_err(Error::setup).at(path.display())?;
        for node in document.descendants() {
            if node.has_tag_name("property")
                && let Some(name) = field(node, "name")
            {
                self.0.insert(name, field(node, "value").unwrap_or_default());
            } else if let ("include", Some(href)) = (node.tag_name().name(), node.attribute("href")) {
                let included = path.with_file_name("").join(href.trim_start_matches("file://"));
                if included.exists() || !node.children().any(|child| child.tag_name().name() == "fallback") {
                    self.read(&included, depth + 1).at(path.display())?;
                }
            }
        }
        Ok(())
    }

    /// With each `${name}` and `${env.NAME}` filled in. An empty value is none.
    pub fn get(&self, name: &str) -> Option<String> {
        let mut value = self.0.get(name)?.clone();
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some((before, rest)) = value.split_once("${").filter(|_| value.len() < MAX_VALUE_BYTES) else { break };
            let Some((inner, after)) = rest.split_once('}') else { break };
            let filling =
                inner.strip_prefix("env.").map_or(self.0.get(inner).cloned(), |name| std::env::var(name).ok());
            let Some(filling) = filling else { break };
            value = format!("{before}{filling}{after}");
        }
        Some(value).filter(|value| !value.is_empty())
    }

    /// The weakest of those that the property lists.
    pub fn qop(&self, name: &str) -> Result<Option<Qop>> {
        let parse = |word: &String| match word.to_lowercase().as_str() {
            "authentication" | "auth" => Ok(Qop::Auth),
            "integrity" | "auth-int" => Ok(Qop::AuthInt),
            "privacy" | "auth-conf" => Ok(Qop::AuthConf),
            _ => Err(Error::setup(format_args!("{name}: `{word}` is not authentication, integrity or privacy"))),
        };
        Ok(list(self.get(name)).iter().map(parse).collect::<Result<Vec<_>>>()?.into_iter().min())
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Site {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(properties: I) -> Self {
        Self(properties.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

fn field(property: Node<'_, '_>, name: &str) -> Option<String> {
    let element = property.children().find(|child| child.has_tag_name(name));
    let pieces = element.map(|element| element.children().filter(Node::is_text).filter_map(|piece| piece.text()));
    let text = pieces.map(String::from_iter).or(property.attribute(name).map(str::to_owned))?;
    Some(text.trim().to_owned())
}

pub fn list(value: Option<String>) -> Vec<String> {
    value.unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

pub fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &str)]) -> Result<Site> {
        let (folder, mut site) = (tempfile::tempdir().unwrap(), Site::default());
        for (name, body) in files {
            let head = "\u{feff}<?xml version='1.0'?><configuration xmlns:xi='http://www.w3.org/2001/XInclude'>";
            std::fs::write(folder.path().join(name), format!("{head}{body}</configuration>")).unwrap();
        }
        site.read(&folder.path().join(files[0].0), 0).map(|()| site)
    }

    #[test]
    fn includes_are_followed_and_a_broken_file_is_named() {
        let spaced = "<property><name> key </name><value>\n a &amp; b </value></property>";
        assert_eq!(read(&[("a.xml", spaced)]).unwrap().get("key").unwrap(), "a & b");
        let outer = "<xi:include href='b.xml'/><xi:include href='none.xml'><xi:fallback/></xi:include>";
        let site = read(&[("a.xml", outer), ("b.xml", "<property name='key' value='found'/>")]).unwrap();
        assert_eq!(site.get("key").unwrap(), "found");
        for (body, cause) in
            [("<xi:include href='a.xml'/>", "nest"), ("<xi:include href='c.xml'/>", "c.xml"), ("<b>", "1:")]
        {
            let error = read(&[("a.xml", body)]).err().unwrap().to_string();
            assert!(error.contains("a.xml: ") && error.contains(cause), "{error}");
        }
    }
}
