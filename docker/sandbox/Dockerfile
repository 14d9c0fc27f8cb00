# The image that commands run in. Build it with `make image` or `worker image`, which put
# sandbox-init into the build context.
ARG BASE_IMAGE=node:22-bookworm-slim
FROM ${BASE_IMAGE}

ARG DEBIAN_FRONTEND=noninteractive
COPY excludes.cfg /etc/dpkg/dpkg.cfg.d/sandbox
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      7zip bash bc bsdextrautils bzip2 ca-certificates curl file gawk git gzip jq make patch procps \
      python3 python3-pip python3-pytest python3-requests python3-tabulate python3-venv python3-yaml \
      ripgrep sed sqlite3 tar tree unzip vim-tiny wget xxd xz-utils zip zstd \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/*

# Any value makes the data variant.
ARG DATA=
COPY data.sh /usr/local/src/
RUN if [ -n "$DATA" ]; then bash /usr/local/src/data.sh; fi

# The base's own user, node, has id 1000. The agent owns nothing in the image but its home. With the locale in an
# archive, every program starts by opening one file in place of a dozen.
ARG AGENT_UID=1000
ARG AGENT_GID=1000
COPY gitconfig pip.conf sitecustomize.py /etc/
COPY npm.sh unzip.py /usr/local/src/
RUN if id node >/dev/null 2>&1; then userdel --remove node; fi \
 && groupadd --non-unique --gid "$AGENT_GID" agent \
 && useradd --non-unique --no-log-init --uid "$AGENT_UID" --gid agent --shell /bin/bash agent \
 && install -d -o agent -g agent /home/agent /home/agent/.cache /home/agent/workspace \
 && localedef --replace --add-to-archive /usr/lib/locale/C.utf8 \
 && ln -sf /usr/bin/python3 /usr/local/bin/python \
 && install /usr/local/src/npm.sh /usr/local/sbin/npm \
 && install /usr/local/src/unzip.py /usr/local/sbin/unzip \
 && ln -sf /usr/bin/7zz /usr/local/bin/7z \
 && ln -sf /etc/sitecustomize.py /usr/lib/python3.*/ \
 && python3 -m py_compile /usr/lib/python3.*/sitecustomize.py

# Python's output is unbuffered so that a timeout doesn't lose what was printed. npm installs "globally" in
# ~/.local, as pip does, and retries within a second where it would wait for 70.
ENV HOME=/home/agent USER=agent LOGNAME=agent SHELL=/bin/bash \
    PATH=/home/agent/workspace/node_modules/.bin:/home/agent/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    LANG=C.UTF-8 TERM=dumb PAGER=cat GIT_PAGER=cat GIT_TERMINAL_PROMPT=0 \
    PYTHONUNBUFFERED=1 MPLBACKEND=Agg \
    NODE_PATH=/home/agent/.local/lib/node_modules npm_config_prefix=/home/agent/.local \
    npm_config_fetch_retry_mintimeout=200 npm_config_fetch_retry_maxtimeout=800 \
    npm_config_update_notifier=false npm_config_fund=false npm_config_audit=false npm_config_yes=true

# The worker reads these. The list of tools goes into the description that the model sees.
LABEL com.dashback.sandbox.protocol="1" \
      com.dashback.sandbox.local="1" \
      com.dashback.sandbox.sessions="1" \
      com.dashback.sandbox.tools="bash,node,npm,python3,pip,pytest,requests,PyYAML,tabulate,git,make,patch,curl,wget,\
jq,rg,gawk,sed,bc,sqlite3,tree,file,xxd,hexdump,tar,gzip,bzip2,xz,zstd,zip,unzip,7z,ps,vi\
${DATA:+,pandas,numpy,scipy,matplotlib,seaborn,Pillow,openpyxl,XlsxWriter,xlrd,odfpy,python-docx,beautifulsoup4,chardet,\
pypdf,reportlab,pdftotext,pdftoppm,soffice,unar}"

COPY sandbox-init /usr/local/bin/sandbox-init
USER ${AGENT_UID}:${AGENT_GID}
WORKDIR /home/agent/workspace
# For use by hand. The worker starts sandbox-init instead.
ENTRYPOINT ["/bin/bash"]
CMD []
