-- Each is null until the order has one.
ALTER TABLE onceward.orders
    -- [{"kind", "label", "amount"}], with a number of the enum onceward.v1.AdjustmentKind.
    ADD COLUMN adjustments jsonb,
    -- An encoded onceward.v1.Address.
    ADD COLUMN shipping_address bytea,
    -- An encoded onceward.v1.Tracking.
    ADD COLUMN tracking bytea,
    ADD COLUMN pay_time timestamptz,
    ADD COLUMN fulfill_time timestamptz,
    -- [{"provider_id", "amount", "state", "create_time"}], with a number of onceward.v1.DisputeState.
    ADD COLUMN disputes jsonb,
    -- The state that the order had when it was refunded in full.
    ADD COLUMN refunded_from smallint,
    -- The last version that a server newer than 0.1.0 saved.
    ADD COLUMN saved_version bigint;

-- Statistics would keep samples of erased customers. Setting a column's type to the one that it has
-- rewrites nothing, and drops those that were already taken.
ALTER TABLE onceward.orders
    ALTER email TYPE text, ALTER email SET STATISTICS 0,
    ALTER metadata TYPE jsonb, ALTER metadata SET STATISTICS 0,
    ALTER shipping_address SET STATISTICS 0;

-- 0.1.0 would leave the new fields out of the order's events and receipts, drop those of its
-- refunds, and reopen an order (6 is CANCELLED) whose payment a cancellation has called off.
CREATE TRIGGER refuse_old_change AFTER UPDATE ON onceward.orders FOR EACH ROW
WHEN (
    NEW.version <> OLD.version AND NEW.saved_version IS DISTINCT FROM NEW.version AND (
        num_nonnulls(OLD.adjustments, OLD.shipping_address, OLD.tracking, OLD.disputes) > 0
        OR OLD.saved_version = OLD.version AND (OLD.refunds <> '[]' OR OLD.state = 6)
    )
)
EXECUTE FUNCTION onceward.refuse_old_shop('all of this order');

-- One spelling for texts that differ only in case, or in how their accents were typed. `lower`
-- would depend on the database's locale, and in the C locale changes only ASCII. With the accents
-- split off, these are the Latin, Greek, Armenian and Cyrillic letters that are left to change.
CREATE FUNCTION onceward.fold_case(original text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF octet_length(original) = length(original) THEN
        RETURN lower(original COLLATE "C");
    END IF;
    RETURN translate(
        lower(normalize(replace(original, 'İ', 'i'), NFD) COLLATE "C"),
        'ÆÐØÞĐĦĲĿŁŊŒŦƁƂƄƆƇƉƊƋƎƏƐƑƓƔƖƗƘƜƝƟƢƤƦƧƩƬƮƱƲƳƵƷƸƼǄǅǇǈǊǋǤǱǲǶǷȜȠȢȤȺȻȽȾɁɃɄɅɆɈɊɌɎẞỺỼỾ'
        'ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩԱԲԳԴԵԶԷԸԹԺԻԼԽԾԿՀՁՂՃՄՅՆՇՈՉՊՋՌՍՎՏՐՑՒՓՔՕՖς'
        'ЂЄЅІЈЉЊЋЏАБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЪЫЬЭЮЯѠѢѤѦѨѪѬѮѰѲѴѸѺѼѾҀҊҌҎҐ'
        'ҒҔҖҘҚҜҞҠҢҤҦҨҪҬҮҰҲҴҶҸҺҼҾӀӃӅӇӉӋӍӔӘӠӨӶӺӼӾԀԂԄԆԈԊԌԎԐԒԔԖԘԚԜԞԠԢԤԦԨԪԬԮ',
        'æðøþđħĳŀłŋœŧɓƃƅɔƈɖɗƌǝəɛƒɠɣɩɨƙɯɲɵƣƥʀƨʃƭʈʊʋƴƶʒƹƽǆǆǉǉǌǌǥǳǳƕƿȝƞȣȥⱥȼƚⱦɂƀʉʌɇɉɋɍɏßỻỽỿ'
        'αβγδεζηθικλμνξοπρστυφχψωաբգդեզէըթժիլխծկհձղճմյնշոչպջռսվտրցւփքօֆσ'
        'ђєѕіјљњћџабвгдежзиклмнопрстуфхцчшщъыьэюяѡѣѥѧѩѫѭѯѱѳѵѹѻѽѿҁҋҍҏґ'
        'ғҕҗҙқҝҟҡңҥҧҩҫҭүұҳҵҷҹһҽҿӏӄӆӈӊӌӎӕәӡөӷӻӽӿԁԃԅԇԉԋԍԏԑԓԕԗԙԛԝԟԡԣԥԧԩԫԭԯ'
    );
END
$$;
