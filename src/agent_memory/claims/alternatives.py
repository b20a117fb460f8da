"""Alternatives: words of one group do the same job, so a statement that names one in a place rules out the others."""

from agent_memory.claims.wording import term_of

_GROUPS = """
    tabs/spaces true/false/yes public/private sync/async/synchronous/asynchronous/synchronously/asynchronously
    open/closed manual/automatic/manually/automatically/automated serial/parallel/serially/sequential/sequentially
    hourly/daily/nightly/weekly/monthly/quarterly/yearly/biweekly/fortnightly/annually morning/afternoon/evening/night
    debug/info/warn/warning/trace/verbose master/main/trunk/develop dark/light ascending/descending strict/lenient
    stateful/stateless uppercase/lowercase squash/rebase low/medium/high/critical read-only/read-write/writable
    red/green/blue/yellow/orange/purple/black/white/grey/gray/teal remote/on-site/onsite online/offline/down
    camelCase/snake_case/kebab-case/PascalCase monorepo/polyrepo monolith/microservices single/double
    utf-8/utf-16/latin-1/ascii lf/crlf x86/x86_64/amd64/arm64/aarch64 ipv4/ipv6 tcp/udp http/https utc/cet/est/pst
    cents/dollars/euros/usd/eur/gbp mit/apache-2.0/gpl/gplv3/agpl/lgpl/bsd/mpl scrum/kanban semver/calver
    npm/yarn/pnpm/bun/deno pip/poetry/uv/pipenv/conda/pdm/hatch/pip-tools/setuptools nvm/fnm/volta/asdf/mise/pyenv
    jest/vitest/mocha/jasmine/ava/karma pytest/unittest/nose junit/testng rspec/minitest tox/nox
    flake8/ruff/pylint/black/yapf/autopep8 eslint/biome/tslint/oxlint prettier/dprint/biome mypy/pyright/pyre/ty
    postgres/mysql/mariadb/sqlite/mongodb/mongo/dynamodb/oracle/cockroachdb/cassandra/firestore/mssql/spanner
    redis/memcached/valkey/hazelcast snowflake/bigquery/redshift/clickhouse/databricks/duckdb
    elasticsearch/opensearch/solr/meilisearch/typesense/algolia pinecone/qdrant/weaviate/milvus/chroma/pgvector/faiss
    kafka/rabbitmq/sqs/nats/pulsar/kinesis/activemq celery/rq/dramatiq/sidekiq/resque/bullmq/huey
    airflow/dagster/prefect/luigi/temporal pandas/polars pytorch/tensorflow/jax requests/httpx/aiohttp axios/fetch/ky
    webpack/vite/rollup/esbuild/parcel/turbopack/rspack babel/swc react/vue/angular/svelte/solid/preact/ember/jquery
    next.js/nuxt/remix/gatsby/astro/sveltekit redux/zustand/mobx/jotai/recoil vuex/pinia tailwind/bootstrap/sass/scss
    django/flask/fastapi/litestar/tornado express/fastify/koa/nestjs/hono rails/sinatra spring/quarkus/micronaut
    gunicorn/uvicorn/uwsgi/hypercorn prisma/sequelize/typeorm/drizzle/knex sqlalchemy/peewee flyway/liquibase/alembic
    maven/gradle/bazel/ant/sbt cmake/meson/make/just/bazel gcc/clang/msvc lerna/nx/turborepo moment/dayjs/date-fns/luxon
    aws/gcp/azure/heroku/fly.io/vercel/netlify/render/railway/digitalocean/hetzner/linode/cloudflare
    ec2/ecs/eks/fargate/lambda/gke/aks kubernetes/nomad/swarm/ecs s3/gcs/r2/minio cloudfront/fastly/akamai/cloudflare
    nginx/apache/caddy/traefik/haproxy/envoy jenkins/circleci/travis/buildkite/teamcity/drone
    jenkins/circleci/travis/buildkite/github/gitlab/bitbucket/gerrit/gitea
    terraform/pulumi/cloudformation/opentofu/cdk ansible/puppet/chef/salt helm/kustomize argocd/flux docker/podman
    cypress/playwright/selenium/puppeteer vim/emacs/neovim/vscode/intellij/pycharm/zed/helix/sublime bash/zsh/fish
    json/yaml/toml/xml/protobuf/csv/parquet/avro/msgpack/ini rest/graphql/grpc/soap/trpc gzip/brotli/zstd/lz4/snappy
    png/jpeg/webp/avif markdown/rst/restructuredtext/asciidoc sphinx/mkdocs/docusaurus/hugo/jekyll git/mercurial/svn
    python/node/java/rust/ruby/php/kotlin/golang/go/scala/elixir/c#/c++/javascript/typescript swift/objective-c
    bcrypt/argon2/argon2id/scrypt/pbkdf2/md5/sha1/sha256/sha-1/sha-256 hs256/rs256/es256/eddsa rsa/ed25519/ecdsa
    jwt/oauth/oauth2/saml/oidc/ldap auth0/okta/keycloak/cognito/clerk ubuntu/debian/alpine/fedora/centos/rhel/nixos
    datadog/grafana/prometheus/newrelic/honeycomb/dynatrace/cloudwatch/splunk/loki sentry/rollbar/bugsnag/honeybadger
    pagerduty/opsgenie jira/linear/trello/asana/clickup/youtrack slack/discord/teams/mattermost/zulip
    confluence/notion figma/sketch stripe/adyen/braintree/paypal/paddle sendgrid/postmark/mailgun/ses/resend
    launchdarkly/unleash/flagsmith mixpanel/amplitude/posthog/plausible/matomo dependabot/renovate
    openai/anthropic/gemini/claude/mistral/llama winston/pino/bunyan log4j/logback zod/yup/joi
    """


def _index() -> dict[str, frozenset[int]]:
    groups: dict[str, frozenset[int]] = {}
    for number, group in enumerate(_GROUPS.split()):
        for term in filter(None, map(term_of, group.split("/"))):
            groups[term.key] = groups.get(term.key, frozenset()) | {number}
    return groups


_GROUPS_OF = _index()


def is_known(key: str) -> bool:
    return key in _GROUPS_OF


def are_alternatives(one: str, other: str) -> bool:
    return not _GROUPS_OF.get(one, frozenset()).isdisjoint(_GROUPS_OF.get(other, ()))
