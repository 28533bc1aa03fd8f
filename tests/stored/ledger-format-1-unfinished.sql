-- Two items with a task left: one as the first release wrote it, and one that names its loop.
BEGIN TRANSACTION;
CREATE TABLE "t" (
    "n" INT4
);
INSERT INTO t VALUES(1);
INSERT INTO t VALUES(1);
CREATE TABLE "feedmill_ledger_version" (
    "version" BIGINT NOT NULL
);
INSERT INTO feedmill_ledger_version VALUES(1);
CREATE TABLE "feedmill_ledger" (
    "target" TEXT(400) NOT NULL,
    "entry" INTEGER NOT NULL,
    "item" TEXT NOT NULL,
    "event" TEXT(20) NOT NULL,
    "size" BIGINT,
    "modified" BIGINT,
    "hash" BIGINT,
    "row_count" BIGINT,
    "steps" TEXT,
    "recorded" TIMESTAMPTZ,
    "run" TEXT(36),
    PRIMARY KEY ("target", "entry")
);
INSERT INTO feedmill_ledger VALUES('t',1,'in/unowned.csv','loaded',4,17988941397772060,7689680731715088959,1,'{"files":[],"tasks":{"of":3,"next":2,"item":[["path text not null",["in/unowned.csv"]],["name text not null",["unowned.csv"]],["stem text not null",[null]],["extension text not null",[null]],["folder text not null",[null]],["size bigint not null",["4"]],["modified timestamptz not null",["2027-01-02 12:48:59.777206+00:00"]],["created timestamptz not null",[null]]],"variables":[]}}','2027-01-02 12:50:31.246165+00:00','01a2d672-39a3-74c5-8ddc-c0305210ca94');
INSERT INTO feedmill_ledger VALUES('t',2,'in/b.txt','loaded',4,17988941397772060,7689680731715088959,1,'{"files":[],"tasks":{"of":3,"next":2,"item":[["path text not null",["in/b.txt"]],["name text not null",["b.txt"]],["stem text not null",[null]],["extension text not null",[null]],["folder text not null",[null]],["size bigint not null",["4"]],["modified timestamptz not null",["2027-01-02 12:48:59.777206+00:00"]],["created timestamptz not null",[null]]],"variables":[]},"owner":{"choice":508957869,"values":1183664511,"place":2543787615}}','2027-01-02 12:50:31.293814+00:00','01a2d672-39a3-74c5-8ddc-c0305210ca94');
COMMIT;
