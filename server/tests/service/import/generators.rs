//! What each generator lists, and with which dates and tags.

use onceward_client::v1::PostState::{Draft, Scheduled, Visible};

use super::Blog;

const DATED: &str = "date: 2020-03-04";

impl Blog {
    /// Imports `site`, and checks its visible posts, its drafts and that each draft is named.
    async fn lists(&self, visible: &[&str], drafts: &[&str]) {
        let output = self.run(&["import", "site"]).await;
        assert_eq!(output.code, Some(0), "{output:#?}");
        assert_eq!(self.slugs(Visible).await, visible, "{output:#?}");
        assert_eq!(self.slugs(Draft).await, drafts, "{output:#?}");
        for post in self.posts(Draft).await {
            assert!(output.stderr.contains(&format!("draft {}: ", post.source)), "{output:#?}");
        }
    }
}

#[tokio::test]
async fn hugo_lists_its_content_with_cascades_and_its_time_zone() {
    let blog = Blog::new().await;
    let config = "timeZone = 'Asia/Tokyo'\nignoreFiles = ['\\.old\\.md$']\n\
                  [frontmatter]\ndate = ['served', ':default']\n\
                  [[cascade]]\ndraft = true\n[cascade.target]\npath = '/staff/**'";
    blog.write("site/config/_default/hugo.toml", config);
    blog.write("site/config/_default/languages.en.toml", "contentDir = 'content/en'");
    for outside in ["archetypes/default", "themes/plain/exampleSite/content/demo", "content/xx/tea"]
    {
        blog.post(&format!("site/{outside}.md"), DATED);
    }
    let post = |name: &str, front: &str| blog.post(&format!("site/content/en/{name}.md"), front);
    post("tea", "date: 2020-03-04 09:00\ntags: green tea");
    post("toast", "served: 2020-03-05");
    post("faq", "lastmod: 2020-03-06T00:00:00Z");
    post("search", "title: Search");
    post("tea.old", DATED);
    post("Staff/rota", DATED);
    post("parts/_index", "cascade: {build: {render: never}}");
    post("parts/footer", DATED);
    post("parts/header", "date: 2020-03-04\nbuild: {render: always}");
    post("pot/index", DATED);
    post("pot/lid", DATED);
    blog.write("site/content/en/2020-03-04/demo.html", "<p>Not a post</p>");

    blog.lists(&["faq", "header", "pot", "tea", "toast"], &["footer", "rota", "search", "tea.old"])
        .await;
    assert_eq!(blog.time("tea").await, "2020-03-04T00:00:00Z");
    assert_eq!(blog.time("toast").await, "2020-03-04T15:00:00Z");
    assert_eq!(blog.time("faq").await, "2020-03-06T00:00:00Z");
    assert_eq!(blog.get("tea").await.tags, ["green tea"]);
}

#[tokio::test]
async fn jekyll_lists_dated_names_with_defaults_and_folders_as_categories() {
    let blog = Blog::new().await;
    let config = "timezone: Asia/Tokyo\nexclude: [old]\ndefaults:\n\
                  - {scope: {path: _posts/staff}, values: {published: false}}\n\
                  - {scope: {path: '', type: pages}, values: {hidden: true}}\n\
                  - {scope: {path: ''}, values: {published: true, author: Editors, layout: post}}";
    blog.write("site/_config.yml", config);
    let post = |name: &str, front: &str| blog.post(&format!("site/{name}"), front);
    post("drinks/_posts/2020-03-04-tea.md", "title: Tae\ntitle: Tea\ntags: hot green");
    post("_posts/2020-03-04-toast.html", "date: 2020-03-04 09:00:00");
    post("_posts/undated.md", DATED);
    post("_posts/staff/2020-03-04-rota.md", "");
    post("_posts/staff/2020-03-04-party.md", "published: true");
    post("old/_posts/2020-03-04-stale.md", "");
    blog.write("site/_posts/2020-03-04-bare.md", "No front matter.");

    let visible = ["2020-03-04-bare", "2020-03-04-party", "2020-03-04-tea", "2020-03-04-toast"];
    blog.lists(&visible, &["2020-03-04-rota", "2020-03-04-stale", "undated"]).await;
    let tea = blog.get("2020-03-04-tea").await;
    assert_eq!((&*tea.title, &*tea.byline), ("Tea", "Editors"));
    assert_eq!(tea.tags, ["hot", "green", "drinks"]);
    assert!(tea.extra.unwrap().fields.keys().eq(["onceward"]));
    assert_eq!(blog.time("2020-03-04-tea").await, "2020-03-03T15:00:00Z");
    assert_eq!(blog.time("2020-03-04-toast").await, "2020-03-04T09:00:00Z");
}

#[tokio::test]
async fn zola_lists_the_pages_beside_an_index_and_keeps_a_date_in_their_path() {
    let blog = Blog::new().await;
    blog.write(
        "site/config.toml",
        "base_url = 'https://tea.example'\nignored_content = ['*/old/*']",
    );
    let post = |name: &str, front: &str| {
        blog.write(&format!("site/content/{name}.md"), format!("+++\n{front}\n+++\n"))
    };
    post("tea", "path = '2021/07/01/tea'");
    post("about", "updated = 2020-03-04");
    post("old/stale", "date = 2020-03-04");
    post("pot/index", "date = 2020-03-04");
    post("pot/lid", "date = 2020-03-04");

    blog.lists(&["lid", "pot", "tea"], &["about", "stale"]).await;
    assert_eq!(blog.time("tea").await, "2021-07-01T00:00:00Z");
}

#[tokio::test]
async fn hexo_needs_no_opening_fence_and_hides_what_it_encrypts() {
    let blog = Blog::new().await;
    let config = "timezone: Asia/Tokyo\nencrypt: {tags: [{name: diary, password: teapot}]}";
    blog.write("site/_config.yml", config);
    let tea = "title: Tea\ndate: 2020-03-04 09:00:00\ntags: green tea\ncategories:\n\t- [Drinks, Hot]\n---\nBody\n";
    blog.write("site/source/_posts/tea.md", tea);
    blog.write("site/source/_posts/undated.md", "title: Undated\n---\n");
    blog.post("site/source/_posts/monday.md", "date: 2020-03-04\ntags: [diary]");
    for name in
        ["source/_posts/_old/stale", "source/_drafts/idea", "source/about/index", "scaffolds/post"]
    {
        blog.post(&format!("site/{name}.md"), DATED);
    }

    blog.lists(&["tea"], &["idea", "monday", "stale", "undated"]).await;
    let tea = blog.get("tea").await;
    assert_eq!((&*tea.title, &*tea.content), ("Tea", "Body\n"));
    assert_eq!(tea.tags, ["green tea", "Drinks", "Hot"]);
    assert_eq!(blog.time("tea").await, "2020-03-04T00:00:00Z");
}

#[tokio::test]
async fn astro_lists_what_its_collections_load() {
    let blog = Blog::new().await;
    blog.write("site/astro.config.mjs", "");
    let collections = "const blog = glob({ base: './src/content/blog', pattern: ['**/*.{md,mdx}', '!old/**'] });\n\
                       const notes = glob({ pattern: \"*.md\", base: \"./notes\" });";
    blog.write("site/src/content.config.ts", collections);
    blog.post("site/src/content/blog/tea.mdx", "pubDatetime: 2020-03-04T10:00:00Z");
    blog.post("site/src/content/blog/mars.md", "published_at: 2999-01-01");
    blog.post("site/src/pages/about.md", "");
    for name in ["src/content/blog/old/stale", "src/content/blog/_wip", "notes/toast", "docs/setup"]
    {
        blog.post(&format!("site/{name}.md"), DATED);
    }

    blog.lists(&["tea", "toast"], &["_wip", "about", "stale"]).await;
    assert_eq!(blog.slugs(Scheduled).await, ["mars"]);
    assert_eq!(blog.time("tea").await, "2020-03-04T10:00:00Z");
}

#[tokio::test]
async fn eleventy_lists_its_input_folder_with_its_data_files() {
    let blog = Blog::new().await;
    blog.write("site/.eleventy.js", "module.exports = () => ({\n  dir: { input: 'src' },\n});");
    blog.write("site/.eleventyignore", "# Not yet\nsrc/old/");
    blog.write("site/src/posts/posts.11tydata.js", "export default { tags: ['posts'] };");
    blog.write("site/src/staff/staff.json", r#"{"permalink": false}"#);
    blog.write("site/src/posts/lid.json", r#"{"draft": true}"#);
    blog.post("site/src/posts/tea.md", "date: 2020-03-04\ntags: green tea");
    blog.post("site/src/posts/2020-03-05/toast.md", "");
    blog.post("site/src/posts/index.md", "date: Last Modified");
    for name in
        ["src/posts/lid", "src/staff/rota", "src/old/stale", "src/_includes/part", "docs/setup"]
    {
        blog.post(&format!("site/{name}.md"), DATED);
    }

    blog.lists(&["tea", "toast"], &["lid", "posts", "rota", "stale"]).await;
    assert_eq!(blog.get("tea").await.tags, ["posts", "green tea"]);
    assert_eq!(blog.time("toast").await, "2020-03-05T00:00:00Z");
}
